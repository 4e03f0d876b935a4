package oom

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/listwatch"
)

// A Client is the part of a clientset's CoreV1() that [Observer.Run] uses.
type Client interface {
	Pods(namespace string) corev1client.PodInterface
	Events(namespace string) corev1client.EventInterface
}

// Run feeds the Observer until ctx ends, for callers with no informers. It lists
// and watches the pods in scope and, unless that is a node, their Events, and
// keeps under a kilobyte of a typical pod. It can be called once.
//
// If the API server denies it access at the start, Run returns an error that
// names the permission. Every other failure is logged and retried. When ctx ends
// it returns nil, unless records were dropped.
func (o *Observer) Run(ctx context.Context, client Client, scope Scope) error {
	if o.started.Swap(true) {
		return errors.New("oom: Run was called twice")
	}
	defer close(o.stopped)
	if client == nil {
		return errors.New("oom: the client is nil")
	}
	selector, err := scope.parse()
	if err != nil {
		return fmt.Errorf("oom: %w", err)
	}
	o.runLogger.Store(new(klog.FromContext(ctx)))

	r := &run{Observer: o, client: client, scope: scope, selector: selector, podsListed: make(chan struct{})}
	if err := r.follow(ctx); err != nil {
		return fmt.Errorf("oom: %w", err)
	}
	if dropped := o.dropped.Load(); dropped > 0 {
		return fmt.Errorf("oom: dropped %d of its records: %w", dropped, errFull)
	}
	return nil
}

// HasSynced reports whether Run has read the history and begun to watch. Whatever
// happens from then on, until Run returns, is reported.
func (o *Observer) HasSynced() bool { return o.synced.Load() }

// A run is the state of one call of Run.
type run struct {
	*Observer
	client     Client
	scope      Scope
	selector   labels.Selector
	podsListed chan struct{}
	unwatched  atomic.Int32 // resources whose first watch is yet to open
}

func (r *run) follow(ctx context.Context) error {
	feeds := []func(context.Context) error{r.followPods}
	if r.scope.Node == "" {
		feeds = append(feeds, r.followEvents)
	}
	r.unwatched.Store(int32(len(feeds)))
	group, ctx := errgroup.WithContext(ctx)
	for _, feed := range feeds {
		group.Go(func() error { return feed(ctx) })
	}
	return group.Wait()
}

func (r *run) followPods(ctx context.Context) error {
	pods := r.client.Pods(r.scope.Namespace)
	source := listwatch.Source[*corev1.Pod]{List: listwatch.Lister(pods.List), Watch: pods.Watch, Labels: r.selector}
	if node := r.scope.Node; node != "" {
		source.FieldSelector = fields.OneTermEqualSelector("spec.nodeName", node).String()
		source.Matches = func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node }
	}
	return followResource(ctx, r, "pods", source, listwatch.Handler[*corev1.Pod, trimmedPod]{
		Update: func(kept trimmedPod, pod *corev1.Pod, initial bool) trimmedPod {
			// If the first list starts over, what has changed since is not history.
			r.seePod(pod, kept.identity, kept.runningIn, initial && kept.identity == identity{})
			return kept.update(pod)
		},
		Delete: func(kept trimmedPod, final *corev1.Pod) {
			if final == nil {
				r.releasePod(kept.key)
				return
			}
			r.seePod(final, kept.identity, kept.runningIn, false)
			r.releasePod(podKeyOf(final))
		},
		Listed: sync.OnceFunc(func() { close(r.podsListed) }),
	})
}

// followEvents keeps of each Event the pod whose eviction it has told.
func (r *run) followEvents(ctx context.Context) error {
	events := r.client.Events(r.scope.Namespace)
	source := listwatch.Source[*corev1.Event]{
		List: listwatch.Lister(events.List), Watch: events.Watch,
		FieldSelector: EventSelector,
		Matches:       func(event *corev1.Event) bool { return event.Reason == evictedReason },
	}
	return followResource(ctx, r, "events", source, listwatch.Handler[*corev1.Event, podKey]{
		Update: func(told podKey, event *corev1.Event, initial bool) podKey {
			// Both lists start at once, so that history ends at one moment. But only
			// the pods give an Event its owner, and say whether it matches the labels.
			select {
			case <-r.podsListed:
			case <-ctx.Done():
				return told
			}
			e, ok := evictionInEvent(event)
			if !ok || e.key() == told || !r.selector.Empty() && !r.knowsPod(e.key()) {
				return told
			}
			r.seeEvent(&e, initial)
			return e.key()
		},
	})
}

// followResource runs until ctx ends, or access is denied before the first watch
// has opened. A later denial is retried: a restarting API server gives a few.
func followResource[T listwatch.Object, V any](
	ctx context.Context, r *run, resource string, source listwatch.Source[T], handler listwatch.Handler[T, V],
) (denied error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watched := false
	handler.Health = func(err error) {
		refused := apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
		if refused {
			err = fmt.Errorf("no permission to list and watch %s %s: %w", resource, r.scope.where(), err)
		}
		switch {
		case refused && !watched:
			denied = err
			stop()
		case err != nil:
			r.log().Error(err, "OOM observer cannot read the API, and will retry", "resource", resource)
		case !watched:
			watched = true
			if r.unwatched.Add(-1) == 0 {
				r.synced.Store(true)
			}
		}
	}
	source.Clock = r.clock
	listwatch.Run(ctx, source, handler)
	return denied
}
