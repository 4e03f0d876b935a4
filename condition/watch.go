package condition

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/feed"
)

// A watcher shows the state each version of the Node.
type watcher struct {
	shared *shared
	feed   *feed.Feed
	ownsIt bool // the watch is ours, and not the caller's informer

	// Only the feed's handler uses these, one call at a time.
	log           klog.Logger
	nodeExists    bool
	loggedRefusal bool
}

func newWatcher(shared *shared, nodes Client, nodeName string, informer Informer) *watcher {
	w := &watcher{shared: shared, ownsIt: informer == nil}
	source := feed.Node(nodeName, shared.clock)
	source.What = "" // the Manager's errors name the Node already
	if w.ownsIt {
		source.Client = nodes
	} else {
		source.Informer = informer
	}
	w.feed = feed.New(source, feed.Handler[*corev1.Node, struct{}]{
		Update: func(none struct{}, node *corev1.Node, _ bool) struct{} {
			w.show(snapshotOf(node))
			return none
		},
		Delete: func(struct{}, *corev1.Node) { w.show(nil) },
		Listed: w.listed,
		Health: w.setHealth,
	})
	return w
}

// run returns before ctx ends only if the caller's informer is of no use.
func (w *watcher) run(ctx context.Context) error {
	w.log = klog.FromContext(ctx)
	w.shared.update(func(s *state) { s.observed.expectEvent(w.shared.clock.Now().Add(firstEventWait)) })
	defer w.shared.update(func(s *state) { s.observed.watching = false })
	return w.feed.Run(ctx)
}

func (w *watcher) show(node *snapshot) {
	w.nodeExists = node != nil
	w.shared.update(func(s *state) { s.applyEvent(event{node}, w.shared.clock.Now()) })
}

func (w *watcher) listed() {
	if !w.nodeExists {
		w.show(nil)
	}
	w.shared.update(func(s *state) { s.observed.watchLists = true })
}

func (w *watcher) setHealth(err error) {
	// Some roles lack the permission on purpose, and the Manager works without it.
	refused := w.ownsIt && apierrors.IsForbidden(err)
	w.shared.update(func(s *state) {
		s.setWatchHealth(err, w.shared.clock.Now())
		if refused {
			s.observed.watchErr = nil
		}
		if w.ownsIt && errors.Is(err, feed.ErrBlind) {
			s.observed.expectEvent(atOnce) // we may not list, so an empty patch reads the Node
		}
	})
	if refused && !w.loggedRefusal {
		w.log.Error(errlog.Printable(err), "No permission to watch the Node; its conditions are repaired only at each heartbeat or change")
	}
	w.loggedRefusal = refused || w.loggedRefusal && err != nil
}
