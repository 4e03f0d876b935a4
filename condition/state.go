package condition

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// A state joins what is wanted, what was observed and the schedule of writes. It has
// the rules that concern more than one of them.
type state struct {
	wanted   wanted
	observed observed
	schedule schedule

	// heldEvent is the last event that came during a request. It may be that request's
	// echo, which only the answer can tell.
	heldEvent *event
}

func newState(opts Options) state {
	return state{
		wanted: wanted{
			byType:      map[corev1.NodeConditionType]*entry{},
			nextExpiry:  never,
			transitions: transitions{enabled: opts.OnTransition != nil},
		},
		observed: observed{stale: true, readBy: never},
		schedule: schedule{heartbeat: opts.Heartbeat, retry: opts.Retry, heartbeatAt: never},
	}
}

// entryFor returns the entry of a type, which it adds if there is none.
func (s *state) entryFor(typ corev1.NodeConditionType) (*entry, error) {
	if e := s.wanted.byType[typ]; e != nil {
		return e, nil
	}
	if err := validateType(typ); err != nil {
		return nil, err
	}
	if len(s.wanted.entries) == maxTypes && !s.forgetOldestRemoved() {
		return nil, fmt.Errorf("condition: no room for %q: %d types are set or still to be removed", typ, maxTypes)
	}
	e := s.wanted.add(typ)
	s.schedule.add(e)
	return e, nil
}

// forgetOldestRemoved makes room for a type, and reports whether it could.
func (s *state) forgetOldestRemoved() bool {
	var oldest *entry
	for _, p := range s.schedule.types {
		if e := p.wanted; e.mode == removed && !e.checked && !p.pending() && (oldest == nil || e.removedAt.Before(oldest.removedAt)) {
			oldest = e
		}
	}
	if oldest != nil {
		s.forget(oldest)
	}
	return oldest != nil
}

func (s *state) forget(e *entry) {
	s.wanted.forget(e)
	s.schedule.forget(e)
}

// set takes the type's entry if the caller has looked it up and found one.
func (s *state) set(e *entry, c *Condition, now time.Time) error {
	err := c.validate()
	if err == nil && e == nil {
		e, err = s.entryFor(c.Type)
	}
	if err != nil {
		return err
	}
	if e.checked {
		return fmt.Errorf("condition: %q has a check, which decides its status", c.Type)
	}
	s.wanted.set(e, c, now)
	s.compareNew(now)
	return nil
}

func (s *state) adopt(initial Condition, now time.Time) error {
	if err := initial.validate(); err != nil {
		return err
	}
	e, err := s.entryFor(initial.Type)
	switch {
	case err != nil:
		return err
	case e.mode == removed: // whatever the Node still has is on its way out
		s.wanted.set(e, &initial, now)
	case !e.hasStatus():
		s.wanted.adopt(e, initial, now)
	}
	s.compareNew(now)
	return nil
}

func (s *state) addCheck(typ corev1.NodeConditionType, now time.Time) error {
	e, err := s.entryFor(typ)
	if err != nil {
		return err
	}
	if e.checked {
		return fmt.Errorf("condition: %q has a check already", typ)
	}
	e.checked = true
	s.compareNew(now)
	return nil
}

func (s *state) remove(typ corev1.NodeConditionType, now time.Time) error {
	e, err := s.entryFor(typ)
	if err != nil {
		return err
	}
	e.checked = false
	// What we know of the Node may lag, so it spares only a repeat its write.
	if e.mode != removed || !s.observed.current(now) {
		s.wanted.remove(e, now)
	}
	s.compareNew(now)
	return nil
}

func (s *state) release(typ corev1.NodeConditionType) error {
	if e := s.wanted.byType[typ]; e != nil {
		s.forget(e)
	}
	return validateType(typ)
}

// compareNew compares the new entries with the Node, unless that must be read first.
func (s *state) compareNew(now time.Time) {
	if s.wanted.anyNew && s.observed.current(now) {
		s.compare(now)
	}
}

// compare brings the entries and their progress up to date with the observed Node.
func (s *state) compare(now time.Time) {
	node := s.observed.node
	s.wanted.compareNew(node, now)
	for _, p := range s.schedule.types {
		actual := node.find(p.wanted.Type)
		if p.wanted.mode == adopted && isStatus(actual.status) {
			s.wanted.follow(p.wanted, actual.condition(), now)
			p.written, p.unstored, p.drifted = actual, noChange, false
		}
		p.compare(actual, now)
	}
	if !s.schedule.heartbeatAt.Before(never) {
		s.schedule.heartbeatAt = s.schedule.nextHeartbeat(now)
	}
}

// compareAfter is compare for a Node that has taken the place of previous.
func (s *state) compareAfter(previous *snapshot, now time.Time) {
	if previous != nil && previous.uid != s.observed.node.uid {
		for _, p := range s.schedule.types {
			p.conflict, p.drifted = conflict{}, false // nobody is to blame for a new Node
		}
	}
	s.compare(now)
}

// applyEvent takes what the watch saw.
func (s *state) applyEvent(ev event, now time.Time) {
	if s.schedule.inFlight {
		s.heldEvent = &ev
		return
	}
	if previous := s.observed.node; s.observed.applyEvent(ev, now) {
		s.compareAfter(previous, now)
	}
	if ev.node != nil && (s.observed.watchFailed || apierrors.IsNotFound(s.schedule.outage.err)) {
		s.serverIsBack()
	}
}

func (s *state) setWatchHealth(err error, now time.Time) {
	s.observed.setWatchHealth(err, now)
	if err == nil && s.observed.watchLists && s.observed.watchFailed {
		s.serverIsBack() // a watch that resumes has nothing to show
	}
	s.compareNew(now) // the watch may have returned without an event
}

// serverIsBack brings a retry forward. A fleet's watches return spread out, and so
// its writes do too.
func (s *state) serverIsBack() {
	s.observed.watchFailed = false
	s.schedule.retryNow()
}

// mustRead reports whether there are types to keep on a Node that is stale.
func (s *state) mustRead() bool { return s.observed.stale && len(s.wanted.entries) > 0 }

// readAt returns when the Node must be read.
func (s *state) readAt(now time.Time) time.Time {
	if s.mustRead() || s.wanted.anyNew && !s.observed.current(now) {
		return atOnce
	}
	return s.observed.readBy
}

// dueAt returns when the next request should go.
func (s *state) dueAt(now time.Time) time.Time { return s.schedule.dueAt(s.readAt(now)) }

// begin returns the next request. succeed or fail must follow.
func (s *state) begin(now time.Time) request {
	why, types := s.schedule.choose()
	// An adopted condition must not be written over one that we have not seen yet.
	anyAdopted := slices.ContainsFunc(types, func(p *progress) bool { return p.wanted.mode == adopted })
	if !now.Before(s.readAt(now)) || anyAdopted && !s.observed.current(now) {
		why, types = readNode, nil
	}
	req := s.schedule.begin(why, types, now)
	// The server sorts the conditions that a patch names into the patch's order.
	slices.SortFunc(req.items, func(a, b item) int {
		return cmp.Or(cmp.Compare(s.observed.node.index(a.typ), s.observed.node.index(b.typ)), cmp.Compare(a.typ, b.typ))
	})
	return req
}

func (s *state) succeed(req request, node *snapshot, now time.Time) {
	previous := s.observed.node
	s.schedule.succeed(req, node, now)
	s.observed.applyAnswer(node, now)
	s.compareAfter(previous, now)
	s.endRequest(now)
}

func (s *state) fail(req request, err error, now time.Time) {
	s.schedule.fail(req, err, now)
	if apierrors.IsNotFound(s.schedule.outage.err) {
		s.observed.stale, s.observed.hasRead = true, true
	}
	s.endRequest(now)
}

func (s *state) endRequest(now time.Time) {
	if held := s.heldEvent; held != nil {
		s.heldEvent = nil
		s.applyEvent(*held, now)
	}
}

// flushed reports whether a flush has nothing more to wait for, and what was refused.
func flushed(tickets []ticket) (done bool, err error) {
	var refused []*progress
	for _, t := range tickets {
		switch {
		case t.stored():
		case t.refusedIn >= t.request:
			refused = append(refused, t.progress)
		default:
			return false, nil
		}
	}
	return true, refusalOf(refused)
}
