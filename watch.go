package nodekit

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/fanout"
	"github.com/nodekit/nodekit/internal/feed"
	"github.com/nodekit/nodekit/internal/health"
)

// NodeClient is the part of CoreV1().Nodes() that [WatchNode] uses.
type NodeClient interface {
	List(context.Context, metav1.ListOptions) (*corev1.NodeList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// PodClient is the part of CoreV1().Pods("") that [WatchPods] uses.
type PodClient interface {
	List(context.Context, metav1.ListOptions) (*corev1.PodList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// WatchOptions configure a [Watch]. The zero WatchOptions work.
type WatchOptions struct {
	// Clock tells the time. Default: the real one.
	Clock clock.Clock
}

// A Watch is one watch for several parts: it is an Informer to every package.
//
// Unlike client-go's informers, it knows when it is blind. It probes the server
// after a long silence and whenever it reconnects, lists again if it has missed a
// change, and says so through Err, which the parts pass on.
//
// Its objects have no managed fields, and handlers must not change them.
type Watch struct {
	what     string
	clock    clock.Clock
	feed     *feed.Feed
	handlers *fanout.Fanout
	state    health.State // only keeps Run from being called twice; the feed has the health

	// Only Run's goroutine uses these.
	log      klog.Logger
	failures errlog.Limiter
}

// WatchNode returns a Watch of the Node of that name, which need not exist yet.
// It needs permission to list and watch nodes.
func WatchNode(nodes NodeClient, name string, opts WatchOptions) (*Watch, error) {
	if nodes == nil {
		return nil, errors.New("nodekit: nodes is nil")
	}
	if err := checkNodeName("name", name); err != nil {
		return nil, err
	}
	source := feed.Node(name, opts.Clock)
	source.Client, source.List = nodes, feed.Lister(nodes.List)
	return newWatch(source), nil
}

// WatchPods returns a Watch of the pods on one node. pods is usually
// CoreV1().Pods(""). It needs permission to list and watch pods.
func WatchPods(pods PodClient, node string, opts WatchOptions) (*Watch, error) {
	if pods == nil {
		return nil, errors.New("nodekit: pods is nil")
	}
	if err := checkNodeName("node", node); err != nil {
		return nil, err
	}
	source := feed.Pods(node, opts.Clock)
	source.Client, source.List = pods, feed.Lister(pods.List)
	return newWatch(source), nil
}

func checkNodeName(argument, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("nodekit: %s is %.80q: it must be a Node's name, which is a lowercase DNS name", argument, name)
	}
	return nil
}

func newWatch[S any, T interface {
	*S
	feed.Object
}](source feed.Source[T]) *Watch {
	source.Clock = cmp.Or[clock.Clock](source.Clock, clock.Real{})
	w := &Watch{what: source.What, clock: source.Clock, handlers: fanout.New(source.What)}
	w.feed = feed.New(source, feed.Handler[T, T]{
		Update: func(_, obj T, initial bool) T {
			kept := T(new(*obj)) // a copy, or one object would keep a whole page of a list in memory
			kept.SetManagedFields(nil)
			w.handlers.Put(kept, initial)
			return kept
		},
		Delete: func(kept, final T) {
			if final == nil {
				w.handlers.Delete(kept, true)
				return
			}
			final = new(*final)
			final.SetManagedFields(nil)
			w.handlers.Delete(final, false)
		},
		Health: w.onHealth,
	})
	return w
}

func (w *Watch) onHealth(err error) {
	if err != nil {
		w.failures.Error(w.log, w.clock.Now(), err, "Cannot follow the API server, and will retry")
	} else {
		w.failures.Recovered(w.log, "Following the API server again", "source", w.what)
	}
	w.handlers.SetHealth(err, w.feed.HasSynced())
}

// Run follows the objects until ctx ends, and retries every failure. It returns when
// the handlers have had every event. It can be called once.
func (w *Watch) Run(ctx context.Context) error {
	if err := w.state.Start(); err != nil {
		return fmt.Errorf("nodekit: %s: %w", w.what, err)
	}
	w.log = klog.FromContext(ctx)
	w.handlers.Start()
	defer w.handlers.Stop()
	return w.feed.Run(ctx)
}

// HasSynced reports whether the objects have been read once.
func (w *Watch) HasSynced() bool { return w.feed.HasSynced() }

// Err is nil while the Watch runs and is current. It works with
// apierrors.IsForbidden and its kin.
func (w *Watch) Err() error {
	if err := w.feed.Err(); err != nil {
		return err
	}
	return w.handlers.Err()
}

// AddEventHandlerWithOptions adds a handler, which first gets the objects that the
// Watch holds as its initial list. There are no resyncs, and the options are not used.
//
// Each handler has a goroutine and a queue of 1,024 events. While one's queue is
// full, the Watch waits for it and Err says so.
func (w *Watch) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	if handler == nil {
		return nil, errors.New("nodekit: handler is nil")
	}
	return w.handlers.Add(handler), nil
}

// RemoveEventHandler removes a handler, and does not wait for a call that is under way.
func (w *Watch) RemoveEventHandler(registration cache.ResourceEventHandlerRegistration) error {
	listener, ok := registration.(*fanout.Listener)
	if !ok {
		return fmt.Errorf("nodekit: a %T is not the registration of a Watch", registration)
	}
	w.handlers.Remove(listener)
	return nil
}
