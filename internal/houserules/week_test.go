package houserules_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

// A node runs every component. Each pod on it has names that are never used again.
type node struct {
	*testing.T
	clock     *clocktest.Fake
	client    *fake.Clientset
	store     string
	addresses *ipmetrics.Collector
	handled   int
}

func TestAWeekOfChurnGrowsNoComponent(t *testing.T) {
	const podsADay, settled = 24 * 12, 3 // days, since a metric's series lasts up to two
	// With more CPUs, the runtime's own threads and caches would grow the heap.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		n := startNode(t)
		var heap int64
		var goroutines int
		for pod := range 7 * podsADay {
			if pod == settled*podsADay {
				heap, goroutines = testkit.LiveHeap(), runtime.NumGoroutine()
			}
			n.liveAndDie(pod, 24*time.Hour/podsADay)
		}
		if grown, more := testkit.LiveHeap()-heap, runtime.NumGoroutine()-goroutines; grown > 20_000 || more > 0 {
			t.Errorf("in four days the heap grew by %d bytes, and the goroutines by %d", grown, more)
		}
		if allocated := n.addresses.Snapshot().IPv4.Allocations; n.handled != 7*podsADay || allocated != 7*podsADay {
			t.Errorf("saw %d kills and %d addresses of %d pods", n.handled, allocated, 7*podsADay)
		}
	})
}

func startNode(t *testing.T) *node {
	t.Helper()
	n := &node{T: t, clock: clocktest.NewFake(time.Now()), store: t.TempDir(), client: fake.NewSimpleClientset(
		&corev1.Node{Name: "node", Spec: corev1.NodeSpec{PodCIDR: "10.0.0.0/24"}})}
	core, registry := n.client.CoreV1(), prometheus.NewRegistry()

	conditions, err := condition.New(core.Nodes(), "node", condition.Options{Clock: n.clock, Registerer: registry, OnTransition: func(_, _ condition.Condition) {}})
	n.check(err)
	kills, err := oom.New(oom.Options{Clock: n.clock, Registerer: registry})
	n.check(err)
	n.addresses, err = ipmetrics.New(n.store, ipmetrics.Options{Clock: n.clock, Client: core, NodeName: "node", DetectLeaks: true, Poll: time.Minute})
	n.check(err)
	hosts, err := httpbackoff.New(httpbackoff.Options{Clock: n.clock})
	n.check(err)
	controller, err := workqueuectl.New("kills", func(ctx context.Context, record oom.Record) (workqueuectl.Result, error) {
		n.handled++
		hosts.UpdateBackoffWithContext(ctx, &url.URL{Host: record.Pod}, nil, http.StatusBadGateway)
		typeOf := func(kill int) corev1.NodeConditionType { return corev1.NodeConditionType(fmt.Sprint("Kill", kill)) }
		return workqueuectl.Result{}, errors.Join(
			conditions.Remove(typeOf(n.handled-1)),
			conditions.Set(condition.Condition{Type: typeOf(n.handled), Status: corev1.ConditionTrue, TTL: time.Minute}))
	}, workqueuectl.Options[oom.Record]{Clock: n.clock, Registerer: registry})
	n.check(err)

	for _, run := range []func(context.Context) error{
		conditions.Run, n.addresses.Run, controller.Run,
		func(ctx context.Context) error { return kills.Run(ctx, core, oom.Scope{}) },
		func(ctx context.Context) error {
			for record := range kills.Records(ctx) {
				controller.Add(record)
			}
			return nil
		},
	} {
		result := make(chan error)
		go func() { result <- run(t.Context()) }()
		t.Cleanup(func() { n.check(<-result) })
	}
	synctest.Wait()
	return n
}

func (n *node) liveAndDie(number int, lifetime time.Duration) {
	name, address := fmt.Sprint("pod-", number), fmt.Sprint("10.0.0.", 2+number%253)
	pod := oomcase.Restarted(oomcase.Pod(name, name), n.clock.Now())
	pod.Spec.NodeName, pod.Status.PodIP = "node", address

	n.check(os.WriteFile(filepath.Join(n.store, address), []byte(name), 0o600))
	_, err := n.client.CoreV1().Pods(name).Create(n.Context(), pod, metav1.CreateOptions{})
	n.check(err)
	synctest.Wait()
	n.clock.Step(lifetime)
	synctest.Wait()
	n.check(os.Remove(filepath.Join(n.store, address)))
	n.check(n.client.CoreV1().Pods(name).Delete(n.Context(), name, metav1.DeleteOptions{}))
	synctest.Wait()
	n.client.ClearActions()
}

func (n *node) check(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}
