package oom_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

// A cluster is a clientset that makes its pods as they are listed, and so holds none.
type cluster struct {
	*fake.Clientset
	pods *podClient
}

type coreClient struct {
	corev1client.CoreV1Interface
	pods *podClient
}

type podClient struct {
	corev1client.PodInterface
	count   int
	newPod  func(int) *corev1.Pod
	updates chan watch.Event
}

func newCluster(tb testing.TB, pods, containers int) cluster {
	tb.Helper()
	return cluster{fake.NewSimpleClientset(), &podClient{count: pods, newPod: podMaker(tb, containers), updates: make(chan watch.Event, 100)}}
}

func (c cluster) CoreV1() corev1client.CoreV1Interface {
	return coreClient{c.Clientset.CoreV1(), c.pods}
}

func (c coreClient) Pods(string) corev1client.PodInterface { return c.pods }

func (c *podClient) List(_ context.Context, opts metav1.ListOptions) (*corev1.PodList, error) {
	from, _ := strconv.Atoi(opts.Continue) // 0 for the first page
	to := min(from+int(opts.Limit), c.count)
	page := &corev1.PodList{ResourceVersion: "1", Items: make([]corev1.Pod, 0, to-from)}
	for i := from; i < to; i++ {
		page.Items = append(page.Items, *c.newPod(i))
	}
	if to < c.count {
		page.Continue = strconv.Itoa(to)
	}
	return page, nil
}

func (c *podClient) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewProxyWatcher(c.updates), nil
}

// A follower follows a cluster from when it returns, synced, until stop. take
// receives one record.
type follower func(testing.TB, cluster) (take, stop func())

func withRun(tb testing.TB, c cluster) (take, stop func()) {
	tb.Helper()
	observer := newObserver(tb)
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := observer.Run(ctx, c.CoreV1(), oom.Scope{}); err != nil {
			tb.Error(err)
		}
	})
	awaitSync(tb, observer.HasSynced)
	take = func() {
		for range observer.Records(ctx) {
			break
		}
	}
	return take, func() { cancel(); running.Wait() }
}

// withInformer is a plain informer, with the autoscaler's observer as its handler.
func withInformer(tb testing.TB, c cluster) (take, stop func()) {
	tb.Helper()
	handler, factory := newAutoscaler(), informers.NewSharedInformerFactory(c, 0)
	registration, err := factory.Core().V1().Pods().Informer().AddEventHandler(handler)
	testkit.Check(tb, err)
	ctx, cancel := context.WithCancel(tb.Context())
	factory.Start(ctx.Done())
	awaitSync(tb, registration.HasSynced)
	return handler.take, func() { cancel(); factory.Shutdown() }
}

func awaitSync(tb testing.TB, synced func() bool) {
	tb.Helper()
	testkit.Check(tb, wait.PollUntilContextCancel(tb.Context(), time.Millisecond, true, func(context.Context) (bool, error) { return synced(), nil }))
}

func compareFollowers(b *testing.B, run func(*testing.B, follower)) {
	b.Helper()
	b.Run("impl=nodekit", func(b *testing.B) { run(b, withRun) })
	b.Run("impl=informer", func(b *testing.B) { run(b, withInformer) })
}

// cost returns the live heap that a follower holds, and its time to sync, for each pod.
func cost(tb testing.TB, follow follower, pods, containers int) (bytes, nanoseconds float64) {
	tb.Helper()
	c := newCluster(tb, pods, containers)
	before, start := testkit.LiveHeap(), time.Now()
	_, stop := follow(tb, c)
	defer stop()
	took := time.Since(start)
	return float64(testkit.LiveHeap()-before) / float64(pods), float64(took) / float64(pods)
}

func TestRunHoldsAtMostAFifthOfWhatAnInformerDoes(t *testing.T) {
	for _, containers := range []int{1, 3} {
		ours, _ := cost(t, withRun, 3000, containers)
		theirs, _ := cost(t, withInformer, 3000, containers)
		if ours <= 0 || ours > theirs/5 {
			t.Errorf("%d containers: Run holds %.0f bytes a pod, and an informer %.0f", containers, ours, theirs)
		}
	}
}

func BenchmarkOOMRunFirstList(b *testing.B) {
	for _, pods := range []int{15_000} {
		b.Run(fmt.Sprint("pods=", pods), func(b *testing.B) {
			compareFollowers(b, func(b *testing.B, follow follower) {
				b.Helper()
				for b.Loop() {
					bytes, nanoseconds := cost(b, follow, pods, 2)
					b.ReportMetric(bytes, "heap-B/pod")
					b.ReportMetric(nanoseconds, "ns/pod")
				}
			})
		})
	}
}

// The time is from the watch's channel to the handler, so without decoding.
func BenchmarkOOMRunUpdate(b *testing.B) {
	for _, count := range []int{15_000} {
		b.Run(fmt.Sprint("pods=", count), func(b *testing.B) {
			compareFollowers(b, func(b *testing.B, follow follower) {
				b.Helper()
				c := newCluster(b, count, 3)
				take, stop := follow(b, c)
				defer stop()
				// Two rounds, since an informer skips a version that it already has.
				pods := make([]*corev1.Pod, 2*count)
				for i := range count {
					pods[i] = c.pods.newPod(i)
					pods[count+i] = new(*pods[i])
					pods[i].ResourceVersion, pods[count+i].ResourceVersion = "2", "3"
				}
				last := restarted(pods[0])
				last.ResourceVersion = "4"

				b.ResetTimer()
				for n := range b.N {
					c.pods.updates <- watch.Event{Type: watch.Modified, Object: pods[n%len(pods)]}
				}
				c.pods.updates <- watch.Event{Type: watch.Modified, Object: last}
				take()
				b.StopTimer()
			})
		})
	}
}
