package oom

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/feed"
)

// A Client is the part of a clientset's CoreV1() that [Observer.Run] uses.
type Client interface {
	Pods(namespace string) corev1client.PodInterface
	Events(namespace string) corev1client.EventInterface
}

// An Informer is a source for [Observer.RunFrom]: a shared informer of client-go's, one
// of controller-runtime's, or a nodekit.Watch. If it has an Err() error method,
// [Observer.Err] passes that on.
type Informer interface {
	AddEventHandlerWithOptions(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// Run feeds the Observer until ctx ends, for callers with no informers. It lists and
// watches the pods in scope and, unless that is a node, their Events. It keeps about a
// kilobyte of a typical pod. Run or RunFrom can be called once.
//
// If it is denied the API or the kernel's log at the start, Run returns an error that
// names the permission. Every other failure is logged, shown by [Observer.Err] and
// retried. When ctx ends it returns nil, unless records were dropped.
func (o *Observer) Run(ctx context.Context, client Client, scope Scope) error {
	return o.run(ctx, scope, func(api *apiFollower) error {
		if client == nil {
			return errors.New("the client is nil")
		}
		pods := client.Pods(scope.Namespace)
		api.followPods(feed.Source[*corev1.Pod]{Client: pods, List: feed.Lister(pods.List)})
		if scope.Node == "" {
			events := client.Events(scope.Namespace)
			for _, selector := range []string{EventSelector, SandboxEventSelector} {
				api.followEvents(feed.Source[*corev1.Event]{Client: events, List: feed.Lister(events.List), FieldSelector: selector})
			}
		}
		return nil
	})
}

// RunFrom is [Observer.Run] on the caller's informers, which the caller starts. They may
// hold more than the scope. The Events can be core ones or those of events.k8s.io, from
// one informer of all Events or from one each for [EventSelector] and
// [SandboxEventSelector]. With none, evictions are read from the pods alone.
//
// It returns an error if an informer refuses its handler or holds the wrong type.
func (o *Observer) RunFrom(ctx context.Context, scope Scope, pods Informer, events ...Informer) error {
	return o.run(ctx, scope, func(api *apiFollower) error {
		if pods == nil {
			return errors.New("the informer of pods is nil")
		}
		if i := slices.Index(events, nil); i >= 0 {
			return fmt.Errorf("events[%d] is nil", i)
		}
		api.followPods(feed.Source[*corev1.Pod]{Informer: pods})
		for _, informer := range events {
			api.followEvents(feed.Source[feed.Object]{Informer: informer})
		}
		return nil
	})
}

// run is the life cycle of Run and RunFrom. connect gives the follower its sources.
func (o *Observer) run(ctx context.Context, scope Scope, connect func(*apiFollower) error) error {
	if err := o.state.Start(); err != nil {
		return fmt.Errorf("oom: %w", err)
	}
	o.runLogger.Store(new(klog.FromContext(ctx)))
	o.metrics.started(o, o.kernel != nil)
	defer close(o.stopped)
	defer o.metrics.stopped(o)
	defer o.state.Stop()

	err := o.follow(ctx, scope, connect)
	if dropped := o.dropped.Load(); err == nil && dropped > 0 {
		err = fmt.Errorf("dropped %d of its records: %w", dropped, errFull)
	}
	if err != nil {
		return fmt.Errorf("oom: %w", err)
	}
	return nil
}

// follow reads all sources until ctx ends or one fails for good.
func (o *Observer) follow(ctx context.Context, scope Scope, connect func(*apiFollower) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var firstErr error
	var failOnce sync.Once
	fail := func(err error) {
		if err != nil {
			failOnce.Do(func() { firstErr = err })
			stop()
		}
	}
	syncs := &syncCounter{state: &o.state}
	api := &apiFollower{Observer: o, scope: scope, done: ctx.Done(), fail: fail, syncs: syncs, podsListed: make(chan struct{})}
	var err error
	if api.selector, err = scope.parse(); err == nil {
		err = connect(api)
	}
	if err != nil {
		if o.kernel != nil {
			err = errors.Join(err, o.kernel.Close())
		}
		return err
	}
	o.track(func(now time.Time) findings {
		o.tracker.start(now)
		return findings{}
	})

	var sources []checker
	var runs []func(context.Context) error
	for _, f := range append([]*feed.Feed{api.pods}, api.events...) {
		sources, runs = append(sources, f), append(runs, f.Run)
	}
	if o.kernel != nil {
		kernel := &kernelFollower{Observer: o, pods: api.pods, synced: syncs.add()}
		sources, runs = append(sources, kernel), append(runs, kernel.follow)
		defer kernel.flush()
	}
	o.sources.Store(&sources)
	var running sync.WaitGroup
	for _, run := range runs {
		running.Go(func() { fail(run(ctx)) })
	}
	running.Wait()
	return firstErr
}
