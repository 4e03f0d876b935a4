package houserules_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/informer"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

func TestMain(m *testing.M) {
	utilruntime.ErrorHandlers = nil // client-go's own sleep for decades in a bubble
	testkit.Main(m)
}

// A part is what the conformance suite checks: the guarantees of package nodekit.
type part struct {
	health interface {
		HasSynced() bool
		Err() error
	}
	run func(context.Context) error
}

// A world is what a part is made from. nodes and pods are nil if it watches for itself.
type world struct {
	client      *fake.Clientset
	nodes, pods informer.Informer
	registry    *prometheus.Registry
	root        string // a node's file tree

	mu      sync.Mutex
	down    bool
	watches []watch.Interface
}

type kind struct {
	gauge         string
	needsInformer bool
	isCollector   bool // so its user registers and unregisters it
	sharesMetrics bool // with others of its kind, so that a second one is no error
	new           func(*world) (part, error)
}

var kinds = map[string]kind{
	"condition.Manager": {gauge: "nodekit_condition_in_sync", new: func(w *world) (part, error) {
		m, err := condition.New(w.client.CoreV1().Nodes(), "node", condition.Options{Informer: w.nodes, Registerer: w.registry, Heartbeat: time.Minute})
		if err != nil {
			return part{}, err
		}
		return part{m, m.Run}, m.Set(condition.Condition{Type: "DiskFailing", Status: corev1.ConditionFalse})
	}},
	"oom.Observer": {gauge: "nodekit_oom_healthy", sharesMetrics: true, new: func(w *world) (part, error) {
		o, err := oom.New(oom.Options{Registerer: w.registry})
		return part{o, func(ctx context.Context) error {
			if w.pods != nil {
				return o.RunFrom(ctx, oom.Scope{Node: "node"}, w.pods)
			}
			return o.Run(ctx, w.client.CoreV1(), oom.Scope{Node: "node"})
		}}, err
	}},
	"ipmetrics.Collector": {gauge: "nodekit_ip_healthy", isCollector: true, new: func(w *world) (part, error) {
		c, err := ipmetrics.New(filepath.Join(w.root, "var/lib/cni/networks/pods"), w.addressOptions())
		return part{c, c.Run}, w.register(c, err)
	}},
	"ipmetrics.Set": {gauge: "nodekit_ip_healthy", isCollector: true, new: func(w *world) (part, error) {
		s, err := ipmetrics.NewSet(ipmetrics.Host{Root: w.root}, w.addressOptions())
		return part{s, s.Run}, w.register(s, err)
	}},
	"workqueuectl.Controller": {gauge: "nodekit_workqueue_healthy", needsInformer: true, new: func(w *world) (part, error) {
		c, err := workqueuectl.New("pods", func(context.Context, cache.ObjectName) (workqueuectl.Result, error) {
			return workqueuectl.Result{}, nil
		}, workqueuectl.Options[cache.ObjectName]{Registerer: w.registry})
		if err != nil {
			return part{}, err
		}
		return part{c, c.Run}, workqueuectl.WatchSelf(c, w.pods)
	}},
}

// register is for a part that is a collector itself, and so is registered by its user.
func (w *world) register(c prometheus.Collector, err error) error {
	if err != nil {
		return err
	}
	return w.registry.Register(c)
}

func (w *world) addressOptions() ipmetrics.Options {
	opts := ipmetrics.Options{NodeName: "node", DetectLeaks: true, Poll: 10 * time.Second, Nodes: w.nodes, Pods: w.pods}
	if w.pods == nil {
		opts.Client = w.client.CoreV1()
	}
	return opts
}

const (
	ownWatch     = "its own watch"
	sharedWatch  = "a nodekit.Watch"
	clientGo     = "client-go's informer"
	hostileError = "down\n\x1b[2J"
)

// newWorld returns a world whose API server is down. stop ends its informers.
func newWorld(t *testing.T, source string) (w *world, stop func() error) {
	t.Helper()
	w = &world{
		client:   fake.NewSimpleClientset(&corev1.Node{Name: "node", Spec: corev1.NodeSpec{PodCIDR: "10.0.0.0/24"}}),
		registry: prometheus.NewRegistry(), root: t.TempDir(), down: true,
	}
	testkit.Check(t, os.MkdirAll(filepath.Join(w.root, "var/lib/cni/networks/pods"), 0o700))
	testkit.Check(t, os.MkdirAll(filepath.Join(w.root, "etc/cni/net.d"), 0o700))
	testkit.Check(t, os.WriteFile(filepath.Join(w.root, "etc/cni/net.d/10-pods.conf"),
		[]byte(`{"cniVersion":"1.0.0","name":"pods","type":"ptp","ipam":{"type":"host-local","subnet":"10.0.0.0/24"}}`), 0o600))
	w.failWhileDown()

	var runs []func(context.Context) error
	switch source {
	case sharedWatch:
		node, err := nodekit.WatchNode(w.client.CoreV1().Nodes(), "node", nodekit.WatchOptions{})
		testkit.Check(t, err)
		pods, err := nodekit.WatchPods(w.client.CoreV1().Pods(""), "node", nodekit.WatchOptions{})
		testkit.Check(t, err)
		w.nodes, w.pods, runs = node, pods, append(runs, node.Run, pods.Run)
	case clientGo:
		nodes, pods := coreinformers.NewNodeInformer(w.client, 0, nil), coreinformers.NewPodInformer(w.client, "", 0, nil)
		w.nodes, w.pods = nodes, pods
		for _, i := range []cache.SharedInformer{nodes, pods} {
			runs = append(runs, func(ctx context.Context) error { i.RunWithContext(ctx); return nil })
		}
	}
	var stops []func() error
	for _, run := range runs {
		stops = append(stops, testkit.Start(new(testkit.Logs).Context(t.Context()), t, run))
	}
	return w, func() (err error) {
		for _, stop := range stops {
			err = errors.Join(err, stop())
		}
		return err
	}
}

func (w *world) failWhileDown() {
	failure := apierrors.NewServiceUnavailable(hostileError)
	w.client.PrependReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.down, nil, failure
	})
	w.client.PrependWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		request, _ := action.(clienttesting.WatchActionImpl)
		if w.down {
			return true, nil, failure
		}
		watcher, err := w.client.Tracker().Watch(request.Resource, request.Namespace, request.ListOptions)
		w.watches = append(w.watches, watcher)
		return true, watcher, err
	})
}

// setDown changes the server's state, and lets five minutes pass.
func (w *world) setDown(down bool) {
	w.mu.Lock()
	w.down = down
	for _, watcher := range w.watches {
		watcher.Stop()
	}
	w.mu.Unlock()
	synctest.Sleep(5 * time.Minute)
}

// gauges returns the value of the health gauge, and the names of the others.
func (w *world) gauges(t *testing.T, health string) (healthy bool, others []string) {
	t.Helper()
	families, err := w.registry.Gather()
	testkit.Check(t, err)
	for _, family := range families {
		if family.GetName() == health {
			healthy = family.GetMetric()[0].GetGauge().GetValue() == 1
		} else if family.GetType() == dto.MetricType_GAUGE {
			others = append(others, family.GetName())
		}
	}
	return healthy, others
}

func TestHealthMeansTheSameInEveryPart(t *testing.T) {
	for name, kind := range kinds {
		for _, source := range []string{ownWatch, sharedWatch, clientGo} {
			if source != ownWatch || !kind.needsInformer {
				t.Run(fmt.Sprint(name, " on ", source), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { checkLifeCycle(t, kind, source) })
				})
			}
		}
	}
}

func checkLifeCycle(t *testing.T, kind kind, source string) {
	t.Helper()
	w, stopInformers := newWorld(t, source)
	p, err := kind.new(w)
	testkit.Check(t, err)
	expect := func(when string, synced, well, running bool) {
		t.Helper()
		synctest.Wait()
		healthy, others := w.gauges(t, kind.gauge)
		if err := p.health.Err(); p.health.HasSynced() != synced || (err == nil) != well || healthy != well || !running && others != nil {
			t.Fatalf("%s: HasSynced is %t, Err is %v and the gauge says %t, beside the gauges %v", when, p.health.HasSynced(), err, healthy, others)
		}
	}
	expect("before Run", false, false, false)
	testkit.ErrorContains(t, p.health.Err(), "not started")

	var logs testkit.Logs
	stop := testkit.Start(logs.Context(t.Context()), t, p.run)
	synctest.Sleep(time.Minute)
	expect("with the server down from the start", false, false, true)
	w.setDown(false)
	expect("with the server up", true, true, true)
	testkit.ErrorContains(t, p.run(t.Context()), "Run")
	if _, err := kind.new(w); (err == nil) != kind.sharesMetrics {
		t.Errorf("making a second part of the same name gives %v", err)
	}
	before := len(logs.Containing(""))
	synctest.Sleep(time.Hour)
	expect("after an hour", true, true, true)
	if lines := logs.Containing("")[before:]; len(lines) > 0 {
		t.Errorf("a healthy part has logged %q", lines)
	}

	w.setDown(true)
	if source != clientGo { // which does not tell of its failures
		expect("in an outage", true, false, true)
		if err := p.health.Err(); !apierrors.IsServiceUnavailable(err) {
			t.Errorf("Err is %v, want the server's error", err)
		}
	}
	// One a minute, for each of at most two things that fail.
	if lines := logs.Containing("")[before:]; len(lines) > 2*6 || strings.Contains(logs.String(), "\x1b") {
		t.Errorf("in five minutes it has logged %q", lines)
	}
	w.setDown(false)
	expect("after the outage", true, true, true)

	testkit.Check(t, stopInformers())
	expect("after the informers, if any, have stopped", true, source == ownWatch, true)
	testkit.Check(t, stop())
	expect("after Run", true, false, false)
	testkit.ErrorContains(t, p.health.Err(), "stopped")
	if _, err := kind.new(w); (err != nil) != kind.isCollector {
		t.Errorf("taking over from a stopped part gives %v", err)
	}
}
