package oom_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

// longAgo keeps what a test writes out of the Since of other tests.
var longAgo = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// createPod stores pod with its status, and returns it with the server's UID.
func createPod(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	created := pod.DeepCopy()
	created.UID, created.ResourceVersion = "", ""
	created, err := cluster.Client.CoreV1().Pods(pod.Namespace).Create(t.Context(), created, metav1.CreateOptions{})
	testbed.Check(t, err)
	created.Status = pod.Status
	return writeStatus(t, created)
}

// writeStatus does the kubelet's part.
func writeStatus(t *testing.T, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	pods := cluster.Client.CoreV1().Pods(pod.Namespace)
	stored, err := pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
	testbed.Check(t, err)
	class := stored.Status.QOSClass
	stored.Status = pod.Status
	stored.Status.QOSClass = class
	stored, err = pods.UpdateStatus(t.Context(), stored, metav1.UpdateOptions{})
	testbed.Check(t, err)
	return stored
}

func createKilled(t *testing.T, namespace, name string, at time.Time) *corev1.Pod {
	t.Helper()
	return createPod(t, oomcase.Restarted(oomcase.Pod(namespace, name), at))
}

func deletePod(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	testbed.Check(t, cluster.Client.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0)))
}

func createEvent(t *testing.T, event *corev1.Event) {
	t.Helper()
	_, err := cluster.Client.CoreV1().Events(event.Namespace).Create(t.Context(), event, metav1.CreateOptions{})
	testbed.Check(t, err)
}

// A consumer collects the records of one Observer.
type consumer struct {
	*oom.Observer
	mu      sync.Mutex
	records []oom.Record
}

func newConsumer(t *testing.T, opts oom.Options) *consumer {
	t.Helper()
	observer, err := oom.New(opts)
	testbed.Check(t, err)
	c := &consumer{Observer: observer}
	testbed.Go(t, func(ctx context.Context) error {
		for record := range observer.Records(ctx) {
			c.mu.Lock()
			c.records = append(c.records, record)
			c.mu.Unlock()
		}
		return nil
	})
	return c
}

// run returns the consumer of an Observer whose Run has synced.
func run(t *testing.T, config *rest.Config, opts oom.Options, scope oom.Scope) *consumer {
	t.Helper()
	c, client := newConsumer(t, opts), testbed.NewClient(t, config).CoreV1()
	testbed.Go(t, func(ctx context.Context) error { return c.Run(ctx, client, scope) })
	await(t, "Run to sync", c.HasSynced)
	return c
}

func (c *consumer) all() []oom.Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.records)
}

// expect waits until the records are of exactly these pods.
func (c *consumer) expect(t *testing.T, pods ...string) {
	t.Helper()
	slices.Sort(pods)
	testbed.Eventually(t, func() error {
		var got []string
		for _, record := range c.all() {
			got = append(got, record.Pod)
		}
		if slices.Sort(got); !slices.Equal(got, pods) {
			return fmt.Errorf("got records of %q, want %q", got, pods)
		}
		return nil
	})
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if !done() {
			return errors.New("still waiting for " + what)
		}
		return nil
	})
}
