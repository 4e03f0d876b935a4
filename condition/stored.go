package condition

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// firstEventWait is how long a new watch has to show the Node. It says nothing
// of a Node that is missing, so after that we ask.
const firstEventWait = 2 * time.Second

type watchHealth struct {
	open       bool
	recovering bool // it has failed, and shown nothing since
}

// An event is what the watch saw: a version of the Node, or nil for its deletion.
type event struct{ node *snapshot }

func (s *state) expectEvent(now time.Time) {
	s.expectBy, s.replan = now.Add(firstEventWait), true
}

func (s *state) watchOpened(now time.Time) {
	s.watch.open = true
	s.expectEvent(now)
	if s.node != nil {
		s.node.version = "" // versions go back when etcd is restored from a backup
	}
}

func (s *state) watchFailed() { s.watch = watchHealth{recovering: true} }

// observe takes an event. The watch can lag behind the answers to our requests,
// and an old event must not pass for someone else's change.
func (s *state) observe(ev event, now time.Time) {
	s.expectBy, s.replan = never, true
	if s.inFlight {
		s.held = &ev // it may be this request's echo, which only the answer can tell
		return
	}
	if ev.node == nil {
		s.doubt()
		s.expectBy = now
		return
	}
	switch order := s.order(ev.node); {
	case order < 0:
		return
	case order > 0:
		s.believe(ev.node, now)
	case ev.node.sameAs(s.node):
		s.node = ev.node
	default:
		s.doubt()
	}
	if s.watch.recovering || apierrors.IsNotFound(s.outage.err) {
		// The server or the Node is back. A fleet's watches return spread out.
		s.outage.retryAt = s.outage.notBefore
	}
	s.watch.recovering = false
}

// order is positive if node is newer than what we know, negative if it is older,
// and zero if the versions cannot tell, as on the fake clientset.
func (s *state) order(node *snapshot) int {
	if s.node == nil {
		return 1
	}
	order, err := resourceversion.CompareResourceVersion(node.version, s.node.version)
	if err != nil {
		return 0
	}
	return order
}

// doubt has the Node read before anything else is done.
func (s *state) doubt() {
	s.stale = true
	if len(s.entries) > 0 {
		s.revision++
	}
}

// believe takes node as the present state, and finds what others have changed.
func (s *state) believe(node *snapshot, now time.Time) {
	recreated := s.node != nil && s.node.uid != node.uid
	s.node, s.stale = node, false
	for _, e := range s.entries {
		if recreated {
			e.fight, e.drifted = fight{}, false
		}
		s.adoptSince(e)
		s.findDrift(e, now)
	}
	if !s.unsaved() {
		s.stored = s.revision
	}
}

// adoptSince carries a transition time over from an earlier process.
func (s *state) adoptSince(e *entry) {
	if !e.mayAdopt || s.stale {
		return
	}
	e.mayAdopt = false
	if actual, _ := s.node.find(e.Type); actual.status == e.Status && actual.since > 0 {
		e.Since = actual.sinceTime()
	}
}

func (s *state) findDrift(e *entry, now time.Time) {
	actual, onNode := s.node.find(e.Type)
	if onNode && !e.live() && !s.changed(e) && now.Before(e.landsBy) {
		s.touch(e) // a write that we gave up on has overtaken the removal
	}
	if e.written.status == "" {
		return
	}
	if actual != e.written && !e.drifted {
		e.fight.lose(now)
		s.revision++
	}
	if e.fight.raging(now) && !s.changed(e) && agreesButEarlier(actual, e.written) {
		e.Since, e.written = actual.sinceTime(), actual // a twin of ours saw it first
	}
	e.drifted = actual != e.written
}

func agreesButEarlier(theirs, ours record) bool {
	isEarlier := 0 < theirs.since && theirs.since < ours.since
	theirs.since = ours.since
	return isEarlier && theirs == ours
}
