package condition

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/backoff"
)

// A state holds every rule of a Manager, and does no I/O. Its methods are in
// wanted.go (what callers ask for), stored.go (what the Node has) and plan.go
// (the requests that close the gap).
type state struct {
	heartbeat time.Duration
	retry     backoff.Policy

	entries     []*entry // sorted by type
	byType      map[corev1.NodeConditionType]*entry
	nextExpiry  time.Time // no TTL passes before this
	transitions transitions

	// The revision counts whatever may have put the Node out of step. Every write
	// carries every condition, so one number says how far the Node has come.
	revision uint64
	stored   uint64
	urgent   uint64 // a Flush waits for this revision

	node     *snapshot // the latest that we know; nil at first
	stale    bool      // node must be read before it is relied on
	expectBy time.Time // read the Node then, unless the watch has shown it
	watch    watchHealth

	inFlight    bool
	held        *event // the last one that came during the request
	pace        bucket
	heartbeatAt time.Time
	outage      outage

	replan bool // a deadline may have come closer; the Manager clears it
	counts counts
}

// An entry is one type that was set or removed.
type entry struct {
	Condition // as wanted; without a Status once removed

	reasons, messages cleaner
	expiresAt         time.Time
	forgetAt          time.Time // once removed
	mayAdopt          bool      // not yet compared with the Node
	revision          uint64    // of the last change
	pace              bucket

	written record // what our last write left on the Node; zero if none or unsure
	drifted bool   // the Node has something else
	fight   fight
	landsBy time.Time // until then, a failed write of it may yet be stored
}

func (e *entry) live() bool { return e.Status != "" }

// An outage is a run of failed requests.
type outage struct {
	err       error // the last; nil if there is no outage
	failures  int
	retryAt   time.Time
	notBefore time.Time // as the server asked
}

type counts struct {
	successes, failures, repairs uint64
	lastSuccess                  time.Time
}

func newState(opts Options) state {
	return state{
		heartbeat:   opts.Heartbeat,
		retry:       opts.Retry,
		byType:      map[corev1.NodeConditionType]*entry{},
		nextExpiry:  never,
		transitions: transitions{heard: opts.OnTransition != nil},
		stale:       true,
		expectBy:    never,
		heartbeatAt: never,
	}
}

// changed reports whether e has a change that no write has stored.
func (s *state) changed(e *entry) bool { return e.revision > s.stored }

// unsaved reports whether the Node is known to lack something that is wanted.
func (s *state) unsaved() bool {
	return slices.ContainsFunc(s.entries, func(e *entry) bool { return s.changed(e) || e.drifted })
}

// problem returns why the Node is out of step, or nil.
func (s *state) problem(now time.Time) error {
	if s.outage.err != nil {
		return s.outage.err
	}
	var contested []string
	for _, e := range s.entries {
		if e.live() && e.fight.raging(now) {
			contested = append(contested, string(e.Type))
		}
	}
	if contested == nil {
		return nil
	}
	return fmt.Errorf("in a fight with another writer, which keeps changing %s", strings.Join(contested, ", "))
}
