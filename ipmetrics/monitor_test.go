package ipmetrics

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	k8stesting "k8s.io/client-go/testing"

	"github.com/nodekit/nodekit/internal/testkit"
)

// A part is a Collector or a Set.
type part interface {
	prometheus.Collector
	Run(context.Context) error
	HasSynced() bool
	Err() error
	Netd() prometheus.Collector
}

// forEachPart runs a test inside synctest, on a network with the Node's ranges and one
// address in use. create returns the part, and a function that reads its IPv4 figures.
func forEachPart(t *testing.T, test func(t *testing.T, create func(Options) (part, func() Usage))) {
	t.Helper()
	for _, name := range []string{"Collector", "Set"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHost(t)
				h.configure("10-pods.conf", "pods", `"subnet": "usePodCidr"`)
				h.allocate("pods", "a", "10.0.0.2")
				test(t, func(opts Options) (part, func() Usage) {
					if opts.Poll = time.Second; name == "Set" {
						set, err := NewSet(Host{Root: h.root}, opts)
						testkit.Check(t, err)
						return set, func() Usage { return set.Snapshots()[0].IPv4 }
					}
					collector, err := New(filepath.Join(h.root, "var/lib/cni/networks/pods"), opts)
					testkit.Check(t, err)
					return collector, func() Usage { return collector.Snapshot().IPv4 }
				})
			})
		})
	}
}

// gauges returns the value of one series of each gauge.
func gauges(t *testing.T, p part) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(p, p.Netd())
	all, err := registry.Gather()
	testkit.Check(t, err)
	values := map[string]float64{}
	for _, family := range all {
		if gauge := family.GetMetric()[0].GetGauge(); gauge != nil {
			values[family.GetName()] = gauge.GetValue()
		}
	}
	return values
}

func TestAPartThatDoesNotRunHasAnErrorAndNoOtherGauge(t *testing.T) {
	forEachPart(t, func(t *testing.T, create func(Options) (part, func() Usage)) {
		t.Helper()
		p, usage := create(newAPI(newNode("10.0.0.0/24")).options())
		testkit.ErrorContains(t, p.Err(), "not started")
		equal(t, "synced before Run", p.HasSynced(), false)
		equal(t, "gauges before Run", gauges(t, p), map[string]float64{"nodekit_ip_healthy": 0})

		stop := testkit.Start(t.Context(), t, p.Run)
		synctest.Wait()
		testkit.Check(t, p.Err())
		running := gauges(t, p)
		equal(t, "healthy, free", []float64{running["nodekit_ip_healthy"], running["nodekit_ip_addresses_free"]}, []float64{1, 252})

		testkit.Check(t, stop())
		testkit.ErrorContains(t, p.Err(), "stopped")
		equal(t, "synced after Run", p.HasSynced(), true)
		wantKnown(t, "the last free", usage().Free, 252)
		equal(t, "gauges after Run", gauges(t, p), map[string]float64{"nodekit_ip_healthy": 0})
		wantLines(t, scrape(t, p, p.Netd()), `nodekit_ip_allocations_total{family="ipv4",network="pods"} 0`, "ip_reuse_time_duration_milliseconds_count 0")
	})
}

// A checkedInformer is an Informer with an Err method.
type checkedInformer struct {
	Informer
	err atomic.Pointer[error]
}

func (c *checkedInformer) Err() error { return *cmp.Or(c.err.Load(), new(error)) }

func TestTheCallersInformersTakeThePlaceOfTheClient(t *testing.T) {
	forEachPart(t, func(t *testing.T, create func(Options) (part, func() Usage)) {
		t.Helper()
		otherNode, elsewhere := newNode("10.9.0.0/16"), newPod("b", corev1.PodRunning, "10.0.0.2")
		otherNode.Name, elsewhere.Spec.NodeName = "node-b", "node-b"
		factory := informers.NewSharedInformerFactory(newAPI(newNode("10.0.0.0/24"), otherNode, elsewhere), 0)
		nodes, pods := &checkedInformer{Informer: factory.Core().V1().Nodes().Informer()}, &checkedInformer{Informer: factory.Core().V1().Pods().Informer()}
		p, usage := create(Options{NodeName: nodeName, Nodes: nodes, Pods: pods})
		testkit.Start(t.Context(), t, p.Run)
		synctest.Sleep(time.Minute)
		equal(t, "synced before the informers", p.HasSynced(), false)
		testkit.ErrorContains(t, p.Err(), "not synced")
		wantUnknown(t, "leaks before the informers", usage().Leaked)

		factory.Start(t.Context().Done())
		t.Cleanup(factory.Shutdown)
		synctest.Sleep(leakTime + 2*time.Second)
		testkit.Check(t, p.Err())
		wantKnown(t, "free", usage().Free, 252)
		wantKnown(t, "leaks", usage().Leaked, 1)

		pods.err.Store(new(errors.New("the pods are stale")))
		testkit.ErrorContains(t, p.Err(), "the pods are stale")
		wantUnknown(t, "leaks", usage().Leaked)
		wantUnknown(t, "duplicates", usage().Duplicates)
		wantKnown(t, "free", usage().Free, 252)
		equal(t, "healthy", gauges(t, p)["nodekit_ip_healthy"], 0)

		pods.err.Store(nil)
		nodes.err.Store(new(errors.New("the Node is stale")))
		testkit.ErrorContains(t, p.Err(), "the Node is stale")
		wantUnknown(t, "capacity", usage().Capacity)
		wantKnown(t, "leaks", usage().Leaked, 1)
	})
}

func TestAPartHasSyncedOnlyOnceEverySourceIsRead(t *testing.T) {
	forEachPart(t, func(t *testing.T, create func(Options) (part, func() Usage)) {
		t.Helper()
		api := newAPI(newNode("10.0.0.0/24"))
		notRun := informers.NewSharedInformerFactory(api, 0).Core().V1()
		for source, opts := range map[string]Options{"the Node": {Nodes: notRun.Nodes().Informer()}, "the Pods": {Pods: notRun.Pods().Informer()}} {
			opts.Client, opts.NodeName, opts.DetectLeaks = api.CoreV1(), nodeName, true
			p, _ := create(opts)
			testkit.Start(t.Context(), t, p.Run)
			synctest.Sleep(5 * time.Second)
			equal(t, "synced without "+source, p.HasSynced(), false)
		}
		p, _ := create(Options{})
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		testkit.Check(t, p.Run(ended))
		equal(t, "synced without the files", p.HasSynced(), false)
	})
}

func TestAnInformerOfTheWrongTypeEndsRun(t *testing.T) {
	forEachPart(t, func(t *testing.T, create func(Options) (part, func() Usage)) {
		t.Helper()
		factory := informers.NewSharedInformerFactory(newAPI(newNode()), 0)
		p, _ := create(Options{NodeName: nodeName, Pods: factory.Core().V1().Nodes().Informer()})
		factory.Start(t.Context().Done())
		t.Cleanup(factory.Shutdown)
		testkit.ErrorContains(t, p.Run(t.Context()), "want a *v1.Pod")
	})
}

func TestAWatchThatPassesNothingOnNeverMakesALeak(t *testing.T) {
	forEachPart(t, func(t *testing.T, create func(Options) (part, func() Usage)) {
		t.Helper()
		api := newAPI(newNode("10.0.0.0/24"))
		api.PrependWatchReactor("pods", func(k8stesting.Action) (bool, watch.Interface, error) { return true, watch.NewFake(), nil })
		p, usage := create(api.options())
		testkit.Start(new(testkit.Logs).Context(t.Context()), t, p.Run)
		synctest.Wait()
		testkit.Check(t, api.Tracker().Add(newPod("a", corev1.PodRunning, "10.0.0.2")))
		noticed := false
		for range 60 {
			synctest.Sleep(10 * time.Second)
			leaked, known := usage().Leaked()
			if noticed = noticed || p.Err() != nil; leaked > 0 || known && p.Err() != nil {
				t.Fatalf("%d leaks are known, and Err is %v", leaked, p.Err())
			}
		}
		equal(t, "Err told of the blind watch", noticed, true)
	})
}
