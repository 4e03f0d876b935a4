package condition

import (
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"
)

const (
	// firstEventWait is how long a new watch has to show the Node. A plain watch says
	// nothing of a Node that is missing, so after that we ask.
	firstEventWait = 2 * time.Second
	// maxWatchLag is how long the watch may show an older Node than our last answer did.
	// After that we ask, since versions go back when etcd is restored from a backup.
	maxWatchLag = 20 * time.Second
	// answerLife is how long an answer counts as current when there is no watch.
	answerLife = 2 * time.Second
)

// observed is what we know of the Node, from the watch and from the answers to our
// requests. It knows nothing of what is wanted.
type observed struct {
	node       *snapshot // the latest that we know; nil at first
	stale      bool      // node must be read before it is relied on
	readBy     time.Time // read the Node then, unless the watch or an answer has shown it
	answeredAt time.Time
	hasRead    bool // we have seen the Node, or that it is missing

	watching     bool
	watchErr     error  // the last failure, until the watch works again
	watchFailed  bool   // and it has shown nothing since
	watchLists   bool   // it says when it has shown all that exists
	watchVersion string // of its last event
}

// An event is what the watch saw: a version of the Node, or nil if there is none.
type event struct{ node *snapshot }

// current reports whether node can be taken for what the Node has now.
func (o *observed) current(now time.Time) bool {
	watched := o.watching && !o.readBy.Before(never)
	return !o.stale && (watched || now.Before(o.answeredAt.Add(answerLife)))
}

func (o *observed) expectEvent(deadline time.Time) { o.readBy = earlier(o.readBy, deadline) }

// setWatchHealth takes a failure of the watch, or nil if it works.
func (o *observed) setWatchHealth(err error, now time.Time) {
	o.watching, o.watchErr = err == nil, err
	if err != nil {
		o.watchFailed = true
	} else if !o.watchLists {
		o.expectEvent(now.Add(firstEventWait))
	}
}

// applyAnswer takes the Node from the answer to a request, which is never out of date.
func (o *observed) applyAnswer(node *snapshot, now time.Time) {
	o.node, o.stale, o.hasRead, o.readBy, o.answeredAt = node, false, true, never, now
}

// applyEvent reports whether ev has become what we know. The watch can lag behind the
// answers to our requests, and an old event must not pass for someone else's change.
func (o *observed) applyEvent(ev event, now time.Time) bool {
	if ev.node == nil {
		o.stale, o.readBy = true, now
		return false
	}
	wentBack := compareVersions(ev.node.version, o.watchVersion) < 0
	o.watchVersion = ev.node.version
	order := 1
	if o.node != nil {
		order = compareVersions(ev.node.version, o.node.version)
	}
	switch {
	case order > 0:
		o.node, o.stale, o.hasRead, o.readBy = ev.node, false, true, never
		return true
	case order < 0 && !wentBack:
		o.expectEvent(now.Add(maxWatchLag))
		return false
	case order == 0 && ev.node.sameAs(o.node):
		o.node, o.readBy = ev.node, never
		return !o.stale
	default:
		o.stale = true
		return false
	}
}

// compareVersions returns zero also if the versions cannot tell, as on the fake clientset.
func compareVersions(a, b string) int {
	order, err := resourceversion.CompareResourceVersion(a, b)
	if err != nil {
		return 0
	}
	return order
}
