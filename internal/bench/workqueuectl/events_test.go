package workqueuectl_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/nodekit/nodekit/internal/bench"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

// A directInformer hands the benchmark its event handler, so that an informer's
// own cost, which is the same for all, is left out.
type directInformer struct {
	handlers chan cache.ResourceEventHandler
	synced   chan struct{}

	ctrlcache.Informer // nil: for the methods that no controller calls
}

func newDirectInformer() directInformer {
	d := directInformer{handlers: make(chan cache.ResourceEventHandler, 1), synced: make(chan struct{})}
	close(d.synced)
	return d
}

func (d directInformer) AddEventHandlerWithOptions(h cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	d.handlers <- h
	return d, nil
}

func (directInformer) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error { return nil }

func (directInformer) HasSynced() bool                       { return true }
func (d directInformer) HasSyncedChecker() cache.DoneChecker { return d }
func (directInformer) Name() string                          { return "direct" }
func (d directInformer) Done() <-chan struct{}               { return d.synced }

// A wiring starts a controller, with metrics, on an informer.
type wiring func(b *testing.B, informer directInformer, handle func() error)

type (
	nameController = workqueuectl.Controller[cache.ObjectName]
	nameOptions    = workqueuectl.Options[cache.ObjectName]
)

func watching(watch func(*nameController, workqueuectl.Informer) error) wiring {
	return func(b *testing.B, informer directInformer, handle func() error) {
		b.Helper()
		c, err := workqueuectl.New("bench", func(context.Context, cache.ObjectName) (workqueuectl.Result, error) {
			return workqueuectl.Result{}, handle()
		}, nameOptions{Workers: 4, Registerer: prometheus.NewRegistry()})
		testkit.Check(b, err)
		testkit.Check(b, watch(c, informer))
		background(b, c.Run)
	}
}

func controllerRuntimeWith(events handler.EventHandler) wiring {
	return func(b *testing.B, informer directInformer, handle func() error) {
		b.Helper()
		startControllerRuntime(b, 4, handle, &source.Informer{Informer: informer, Handler: events})
	}
}

func BenchmarkControllerWatchSelf(b *testing.B) {
	compareEvents(b, watching(func(c *nameController, informer workqueuectl.Informer) error {
		return workqueuectl.WatchSelf(c, informer)
	}), controllerRuntimeWith(&handler.EnqueueRequestForObject{}))
}

func BenchmarkControllerWatchOwned(b *testing.B) {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("ConfigMap"), meta.RESTScopeNamespace)
	compareEvents(b, watching(func(c *nameController, informer workqueuectl.Informer) error {
		return workqueuectl.WatchOwned(c, informer, workqueuectl.Owner{Kind: "ConfigMap"})
	}), controllerRuntimeWith(handler.EnqueueRequestForOwner(scheme.Scheme, mapper, &corev1.ConfigMap{}, handler.OnlyControllerOwner())))
}

// controller-runtime has no handler of objects: its handler of keys stands in.
func BenchmarkControllerForObjects(b *testing.B) {
	compareEvents(b, func(b *testing.B, informer directInformer, handle func() error) {
		b.Helper()
		c, err := workqueuectl.ForObjects("bench", informer, workqueuectl.Handler[*corev1.Pod]{
			Updated: func(context.Context, *corev1.Pod, *corev1.Pod) error { return handle() },
		}, nameOptions{Workers: 4, Registerer: prometheus.NewRegistry()})
		testkit.Check(b, err)
		background(b, c.Run)
	}, controllerRuntimeWith(&handler.EnqueueRequestForObject{}))
}

func podsAt(version string, n int) []*corev1.Pod {
	return makeKeys(n, func(i int) *corev1.Pod {
		name := objectName(i)
		return &corev1.Pod{
			Namespace: name.Namespace, Name: name.Name, ResourceVersion: version,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: name.Name, Controller: new(true)}},
		}
	})
}

// compareEvents times an update, from the informer's call to the handler's.
func compareEvents(b *testing.B, ours, peer wiring) {
	b.Helper()
	for _, size := range []int{10_000} {
		old, cur := podsAt("1", size), podsAt("2", size)
		updates := func(start wiring) func(*testing.B) {
			return func(b *testing.B) {
				b.Helper()
				calls := newCountdown()
				informer := newDirectInformer()
				start(b, informer, calls.handle)
				events := <-informer.handlers
				inBatches(b, size, func(size int) {
					calls.expect(size, false)
					for i := range size {
						events.OnUpdate(old[i], cur[i])
					}
					<-calls.done
				})
			}
		}
		b.Run(fmt.Sprintf("batch=%d", size), func(b *testing.B) {
			bench.Impl(b, "nodekit", 2, updates(ours))
			bench.Impl(b, "controller-runtime", 2, updates(peer))
		})
	}
}
