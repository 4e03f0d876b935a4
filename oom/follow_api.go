package oom

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/feed"
	"github.com/nodekit/nodekit/internal/health"
)

// A syncCounter marks the Observer as synced once all its sources are.
type syncCounter struct {
	state    *health.State
	unsynced atomic.Int32
}

// add counts a source, and returns what that calls when it has synced. All sources
// are added before any runs.
func (c *syncCounter) add() (synced func()) {
	c.unsynced.Add(1)
	return sync.OnceFunc(func() {
		if c.unsynced.Add(-1) == 0 {
			c.state.MarkSynced()
		}
	})
}

// An apiFollower reads Pods and Events for one call of Run or RunFrom.
type apiFollower struct {
	*Observer
	scope    Scope
	selector labels.Selector
	// done is closed when the run is to end, and fail ends it with an error.
	done  <-chan struct{}
	fail  func(error)
	syncs *syncCounter

	pods       *feed.Feed
	events     []*feed.Feed
	podsListed chan struct{} // closed after the first list
}

// followPods completes a source that has its client or informer, and sets f.pods.
func (f *apiFollower) followPods(source feed.Source[*corev1.Pod]) {
	source.What, source.Labels = "pods", f.selector
	namespace, node := f.scope.Namespace, f.scope.Node
	source.Matches = func(pod *corev1.Pod) bool {
		return (namespace == "" || pod.Namespace == namespace) && (node == "" || pod.Spec.NodeName == node)
	}
	if node != "" {
		source.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", node).String()
	}
	f.pods = newFeed(f, source, feed.Handler[*corev1.Pod, trimmedPod]{Update: f.updatePod, Delete: f.deletePod, Listed: f.takePodList})
}

func (f *apiFollower) updatePod(kept trimmedPod, pod *corev1.Pod, initial bool) trimmedPod {
	// A pod can come twice in the first list, if that starts over. What has changed in
	// between is not history.
	id, how := kept.identity, updated
	if pod.UID == "" || pod.UID != kept.uid {
		id = identityOf(pod)
	} else {
		id.owner = ownerOf(pod)
	}
	if id.key != kept.key {
		how = listedOr(added, initial && kept.identity == identity{})
	}
	// The kernel's log needs every container's ID. The API needs only what shows an OOM.
	if id != kept.identity || f.kernel != nil || showsOOM(pod) {
		f.seePod(pod, id, kept.identity, kept.lookup, how)
	}
	return kept.update(pod, id)
}

func (f *apiFollower) deletePod(kept trimmedPod, final *corev1.Pod) {
	if final == nil {
		f.releasePod(kept.key, false)
		return
	}
	id := identityOf(final)
	f.seePod(final, id, kept.identity, kept.lookup, updated)
	f.releasePod(id.key, !f.selector.Empty() && final.DeletionTimestamp == nil)
}

// takePodList lets the Events in. A later list means that the watch of pods was in
// doubt. A watch of Events cannot tell that of itself, so they are listed again too.
func (f *apiFollower) takePodList() {
	select {
	case <-f.podsListed:
		for _, events := range f.events {
			events.Relist()
		}
	default:
		if f.kernel != nil {
			f.changeMerger(func(m *merger, _ time.Time) { m.podsWereListed = true })
		}
		close(f.podsListed)
	}
}

// followEvents completes a source of either kind of Event, and adds it to f.events.
// It keeps only the Events about memory, each with the subject that it has told of.
func (f *apiFollower) followEvents[T feed.Object](source feed.Source[T]) {
	source.What, source.Quiet = "events", true
	source.Matches = func(event T) bool {
		n, ok, err := noticeIn(event)
		if err != nil {
			f.fail(fmt.Errorf("events: %w, want an Event", err))
		}
		return ok && (f.scope.Namespace == "" || n.namespace == f.scope.Namespace)
	}
	f.events = append(f.events, newFeed(f, source, feed.Handler[T, subject]{
		Update: func(told subject, event T, initial bool) subject {
			n, _, _ := noticeIn(event)
			return f.updateEvent(told, &n, initial)
		},
	}))
}

func (f *apiFollower) updateEvent(told subject, n *notice, initial bool) subject {
	// All lists start at once, so that history ends at one moment. But only the pods
	// give an Event its owner, and say whether it is in scope.
	select {
	case <-f.podsListed:
	case <-f.done:
		return told
	}
	switch {
	case n.subject == told:
	case f.inScope(n):
		f.seeNotice(n, listedOr(updated, initial))
	case !initial:
		return told // its pod may be yet to come
	}
	return n.subject
}

func (f *apiFollower) inScope(n *notice) bool {
	return f.selector.Empty() && (f.scope.Node == "" || f.scope.Node == n.node) || f.knowsPod(n.key)
}

// newFeed returns a Feed that logs its failures. It ends the run if access is denied
// before the first watch has opened. A later denial is retried, since an API server
// that restarts gives a few.
func newFeed[T feed.Object, V any](f *apiFollower, source feed.Source[T], handler feed.Handler[T, V]) (follower *feed.Feed) {
	var logs errlog.Limiter
	synced, watched := f.syncs.add(), false
	handler.Health = func(err error) {
		denied := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
		if denied && source.Informer == nil {
			err = fmt.Errorf("no permission to list and watch %s %s: %w", source.What, f.scope.where(), err)
		}
		switch {
		case err == nil:
			watched = true
			logs.Recovered(f.log(), "OOM observer can read the API again", "resource", source.What)
		case source.Informer != nil: // it logs its own failures
		case denied && !watched:
			f.fail(err)
			return
		default:
			logs.Error(f.log(), f.clock.Now(), err, "OOM observer cannot read the API, and will retry", "resource", source.What)
		}
		if follower.HasSynced() {
			synced()
		}
	}
	source.Clock = f.clock
	return feed.New(source, handler)
}
