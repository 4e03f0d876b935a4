package workqueuectl_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

func liveHeap() int64 {
	synctest.Wait()
	return testkit.LiveHeap()
}

func startCounting(r *rig, opts workqueuectl.Options[int]) *workqueuectl.Controller[int] {
	r.Helper()
	c, err := workqueuectl.New("test", func(context.Context, int) (result, error) { return result{}, nil }, opts)
	r.check(err)
	testkit.Start(r.Context(), r, c.Run)
	return c
}

func TestABurstLeavesUnder2MBBehindEvenWhileOtherKeysWait(t *testing.T) {
	inBubble(t, func(r *rig) {
		c := startCounting(r, workqueuectl.Options[int]{})
		before := liveHeap()
		for i := range 150_000 { // 25 MB while they wait
			c.AddAfter(i, time.Minute)
			if i%1000 == 0 {
				c.AddAfter(-1-i, time.Hour)
			}
		}
		r.step(time.Minute)
		if kept := liveHeap() - before; kept > 2e6 {
			t.Errorf("%d bytes are kept", kept)
		}
	})
}

func TestALargeInitialListOfObjectsLeavesUnder1MBBehind(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := newInformer()
		c, err := workqueuectl.ForObjects("test", informer, workqueuectl.Handler[*metav1.ObjectMeta]{
			Created: func(context.Context, *metav1.ObjectMeta) error { return nil },
		}, options{})
		r.check(err)
		testkit.Start(r.Context(), r, c.Run)
		before := liveHeap()
		for i := range 50_000 {
			informer.OnAdd(&metav1.ObjectMeta{Name: fmt.Sprint(i)}, true)
		}
		informer.list()
		if kept := liveHeap() - before; kept > 1e6 {
			t.Errorf("%d bytes are kept", kept)
		}
	})
}

func TestLargeBurstsReuseTheRecordsOfTheLast(t *testing.T) {
	inBubble(t, func(r *rig) {
		const keys = 10_000
		c := startCounting(r, workqueuectl.Options[int]{})
		defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection would take them
		if allocs := testing.AllocsPerRun(3, func() {
			for i := range keys {
				c.AddAfter(i, time.Minute)
			}
			r.step(time.Minute)
		}); allocs > keys/100 {
			t.Errorf("%v allocations for %d keys", allocs, keys)
		}
	})
}

func TestInTheSteadyStateAKeyAllocatesNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		c := startCounting(r, workqueuectl.Options[int]{Workers: 4, Registerer: prometheus.NewRegistry()})
		if allocs := testing.AllocsPerRun(10, func() {
			for i := range 1000 {
				c.Add(i)
			}
			synctest.Wait()
		}); allocs > 0 {
			t.Errorf("%v allocations for 1,000 keys", allocs)
		}
	})
}

func TestAWeekOfChurnGrowsNothing(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // or the runtime's caches for each CPU count as growth
	inBubble(t, func(r *rig) {
		fake, informer := clocktest.NewFake(time.Now()), newInformer()
		handle := func(_ context.Context, p *corev1.Pod) error {
			return []error{nil, errBoom, backoff.Permanent(errBoom)}[p.Generation%3]
		}
		c, err := workqueuectl.ForObjects("test", informer, workqueuectl.Handler[*corev1.Pod]{Created: handle, Deleted: handle},
			options{Clock: fake, Workers: 4, MaxAttempts: 3, Timeout: time.Minute, Registerer: prometheus.NewRegistry()})
		r.check(err)
		testkit.Start(quiet(r.Context()), r, c.Run)
		synctest.Wait()
		informer.list()

		podAt := func(minute int) *corev1.Pod { return withGeneration(pod(fmt.Sprint(minute), "A", 1), int64(minute+30)) }
		const day = 24 * 60
		var heap int64
		var goroutines int
		for minute := range 7 * day {
			informer.OnAdd(podAt(minute), false)
			informer.OnDelete(podAt(minute - 10))
			c.AddAfter(named(fmt.Sprint("timer", minute)), time.Hour)
			synctest.Wait()
			if minute%5 == 0 {
				c.Forget(named(fmt.Sprint(minute - 10)))
			}
			if minute == day {
				heap, goroutines = liveHeap(), runtime.NumGoroutine()
			}
			fake.Step(time.Minute)
		}
		if grown, more := liveHeap()-heap, runtime.NumGoroutine()-goroutines; grown > 100_000 || more > 0 {
			t.Errorf("in six days the heap grew by %d bytes, and the goroutines by %d", grown, more)
		}
	})
}
