package workqueuectl_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	_ "sigs.k8s.io/controller-runtime/pkg/controller" // registers its workqueue metrics
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/workqueuectl"
)

type managerOptions = workqueuectl.Options[types.NamespacedName]

func succeed(context.Context, types.NamespacedName) (workqueuectl.Result, error) {
	return workqueuectl.Result{}, nil
}

// newManager has leader election, and a cache of those namespaces. With more than
// one, its informers are controller-runtime's own and not client-go's.
func newManager(t *testing.T, metricsAddress string, namespaces ...string) manager.Manager {
	t.Helper()
	cached := map[string]ctrlcache.Config{}
	for _, namespace := range namespaces {
		cached[namespace] = ctrlcache.Config{}
	}
	mgr, err := manager.New(cluster.Config, manager.Options{
		Cache:          ctrlcache.Options{DefaultNamespaces: cached},
		Metrics:        metricsserver.Options{BindAddress: metricsAddress},
		LeaderElection: true, LeaderElectionNamespace: namespaces[0], LeaderElectionID: "test",
	})
	testbed.Check(t, err)
	return mgr
}

func addToManager(ctx context.Context, mgr manager.Manager, controller *workqueuectl.Controller[types.NamespacedName]) error {
	informer, err := mgr.GetCache().GetInformer(ctx, &corev1.ConfigMap{})
	if err != nil {
		return err
	}
	if err := workqueuectl.WatchSelf(controller, informer); err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(controller.Run))
}

func TestAControllerRunsInsideAManagerOnItsCache(t *testing.T) {
	t.Parallel()
	first, second := newConfigMaps(t), newConfigMaps(t)
	first.create(configMap("listed", "1"))
	mgr := newManager(t, "0", first.namespace, second.namespace)
	seen := newCalls()
	reconcile := func(ctx context.Context, key types.NamespacedName) (workqueuectl.Result, error) {
		var obj corev1.ConfigMap
		err := mgr.GetClient().Get(ctx, key, &obj)
		seen.note(key.Name, obj.Labels["state"])
		return workqueuectl.Result{}, errors.Join(err, errors.New("always failing"))
	}
	controller, err := workqueuectl.New("test", reconcile, managerOptions{Retry: backoff.Policy{Initial: time.Hour}})
	testbed.Check(t, err)
	testbed.Check(t, addToManager(t.Context(), mgr, controller))

	stop := testbed.Go(t, mgr.Start)
	awaitSync(t, controller)
	seen.await(t, "listed", "1")

	// A lone update runs the key early, but one that follows it waits out the backoff.
	// The start of a deletion does not.
	held := configMap("held", "1")
	held.Finalizers = []string{"example.com/test"}
	second.create(held)
	seen.await(t, "held", "1")
	time.Sleep(ownWriteWindow)
	held.Labels["state"] = "lone"
	second.update(held)
	seen.await(t, "held", "1", "lone")
	held.Labels["state"] = "2"
	second.update(held)
	second.create(configMap("marker", "1"))
	seen.await(t, "marker", "1")
	seen.await(t, "held", "1", "lone")
	second.delete("held")
	seen.await(t, "held", "1", "lone", "2")

	stop()
	if err := controller.Drain(t.Context()); err == nil || !strings.Contains(err.Error(), "has stopped") {
		t.Errorf("after the manager stopped, Drain returned %v", err)
	}
}

func TestWatchOwnedFollowsRealOwnerReferences(t *testing.T) {
	t.Parallel()
	objects := newConfigMaps(t)
	mgr, seen := newManager(t, "0", objects.namespace), newCalls()
	controller, err := workqueuectl.New("test", func(_ context.Context, key types.NamespacedName) (workqueuectl.Result, error) {
		seen.note(key.Name, key.Namespace)
		return workqueuectl.Result{}, nil
	}, managerOptions{})
	testbed.Check(t, err)
	informer, err := mgr.GetCache().GetInformer(t.Context(), &corev1.ConfigMap{})
	testbed.Check(t, err)
	testbed.Check(t, workqueuectl.WatchOwned(controller, informer, workqueuectl.Owner{Group: "apps", Kind: "Deployment"}))
	testbed.Check(t, mgr.Add(manager.RunnableFunc(controller.Run)))
	testbed.Go(t, mgr.Start)

	child := configMap("child", "1")
	child.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: "1", Controller: new(true)}}
	objects.create(child)
	seen.await(t, "web", objects.namespace)
	objects.delete("child")
	seen.await(t, "web", objects.namespace, objects.namespace)
}

func TestBothWaysAroundTheNameClashInControllerRuntimesRegistryWork(t *testing.T) {
	t.Parallel()
	if _, err := workqueuectl.New("clash", succeed, managerOptions{Registerer: metrics.Registry}); err == nil || !strings.Contains(err.Error(), "WrapRegistererWithPrefix") {
		t.Fatalf("New in controller-runtime's registry returned %v", err)
	}
	address := testbed.FreeAddress(t)
	mgr := newManager(t, address, cluster.Namespace(t))

	prefixed := prometheus.WrapRegistererWithPrefix("myagent_", metrics.Registry)

	own := prometheus.NewRegistry()
	err := mgr.AddMetricsServerExtraHandler("/metrics/nodekit", promhttp.HandlerFor(own, promhttp.HandlerOpts{}))
	testbed.Check(t, err)

	testbed.Go(t, mgr.Start)
	for _, test := range []struct {
		registry   prometheus.Registerer
		path, want string
	}{
		{prefixed, "/metrics", "\nmyagent_workqueue_adds_total{name=\"test\"} 1\n"},
		{own, "/metrics/nodekit", "\nworkqueue_adds_total{name=\"test\"} 1\n"},
	} {
		for range 2 { // the second takes over from the first
			controller, err := workqueuectl.New("test", succeed, managerOptions{Registerer: test.registry})
			testbed.Check(t, err)
			controller.Add(types.NamespacedName{Name: "a"})
		}
		awaitMetric(t, "http://"+address+test.path, test.want)
	}
}
