package workqueuectl_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

func (r *rig) wantHealthy() {
	r.Helper()
	synctest.Wait()
	r.check(r.Err())
}

func (r *rig) wantErr(parts ...string) {
	r.Helper()
	synctest.Wait()
	testkit.ErrorContains(r, r.Err(), parts...)
}

func (r *rig) wantLen(want int) {
	r.Helper()
	synctest.Wait()
	if got := r.Len(); got != want {
		r.Fatalf("Len() = %d, want %d", got, want)
	}
}

func TestErrIsNilOnlyBetweenTheSyncAndTheStop(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, g := newInformer(), make(gate)
		r.build(options{ShutdownGrace: time.Minute}, g.handle)
		r.check(workqueuectl.WatchSelf(r.Controller, informer))
		r.wantErr(`controller "test"`, "not started")
		r.start()
		r.wantErr("not synced")
		informer.list(pod("a", "A", 1))
		r.wantErr("not synced")
		g <- errBoom
		r.wantHealthy() // a failing key is not a failing controller

		r.Add(b)
		r.wantCalls("a", "b")
		r.cancel()
		r.wantStillRunning()
		r.wantErr("stopped")
		r.stop()
		r.wantErr("stopped")
		r.wantSynced(true)
	})
}

// A checkedInformer has an Err method, as nodekit.Watch does.
type checkedInformer struct {
	*stubInformer
	err func() error
}

func (c checkedInformer) Err() error { return c.err() }

func TestErrPassesOnWhatEachInformerKnows(t *testing.T) {
	inBubble(t, func(r *rig) {
		registry, plain, blind := prometheus.NewRegistry(), newInformer(), errBoom
		checked := checkedInformer{newInformer(), func() error {
			r.Len() // no lock of the controller is held
			return blind
		}}
		r.build(options{Registerer: registry}, succeed)
		r.check(workqueuectl.WatchSelf(r.Controller, plain))
		r.check(workqueuectl.WatchSelf(r.Controller, checked))
		r.start()
		r.wantErr("boom") // it explains why there is no sync
		plain.list()
		checked.list()
		if err := r.Err(); !errors.Is(err, errBoom) {
			t.Errorf("Err() = %v", err)
		}
		r.wantMetric(registry, "nodekit_workqueue_healthy", 0)

		blind = nil
		r.wantHealthy()
		r.wantMetric(registry, "nodekit_workqueue_healthy", 1)
		plain.stopped = true
		r.wantErr("the informer has stopped")
		r.wantSynced(true)
	})
}

func TestErrNamesAKeyThatHoldsItsWorkerForMinutesWhileOthersWait(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		g := make(gate)
		r.launch(options{}, g.handle)
		r.Add(named("hung\x1b"))
		r.Add(b)
		r.step(2*time.Minute - 1)
		r.wantHealthy()
		r.step(time.Second + 1) // on the real clock, a run is timed from the first audit
		r.wantErr(`key "hung\x1b" has held its worker for 2m`, "1 more queued")
		g <- nil
		r.wantHealthy()
	})
}

func TestALongRunIsNoErrorWhileItKeepsNoKeyWaiting(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{Workers: 2, Rate: workqueuectl.Rate{PerSecond: 1}}, func(ctx context.Context, k key) (result, error) {
			if k.Name == "quick" {
				return result{}, nil
			}
			return untilCancelled(ctx, k)
		})
		r.Add(a)
		r.step(time.Hour)
		r.Add(a)
		r.Add(named("quick"))
		r.Add(b)
		r.wantLen(1) // b waits for the quota, not for a worker
		r.wantHealthy()
		r.step(time.Hour)
		r.wantHealthy()
		r.Add(named("c"))
		r.wantErr(`key "a"`)
	})
}

func TestLenCountsTheKeysThatWaitForAWorker(t *testing.T) {
	inBubble(t, func(r *rig) {
		g := make(gate)
		r.build(options{Retry: exact}, g.handle)
		r.Add(a)
		r.Add(a)
		r.Add(b)
		r.AddAfter(named("c"), time.Minute)
		r.wantLen(2)
		r.start()
		r.wantLen(1)
		g <- errBoom
		r.wantLen(0)
		r.step(time.Second)
		r.wantLen(1)
		r.step(time.Minute)
		r.wantLen(2)
	})
}

func TestV2HasTheFailuresThatTheLimitLeavesOut(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.build(options{}, fail)
		verbose := textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&r.logs), textlogger.Verbosity(2)))
		testkit.Start(klog.NewContext(r.Context(), verbose), r, r.Controller.Run)
		r.Add(a)
		r.Add(b)
		r.wantCalls("a", "b")
		if lines := r.logs.Containing(`err="boom"`); len(lines) != 2 || !strings.Contains(lines[1], `key="b"`) {
			t.Errorf("logged %q", lines)
		}
	})
}

func TestEachKindOfFailureIsLoggedAtOnceAndThenOnceAMinuteWithACount(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{MaxAttempts: 2, Retry: exact}, func(_ context.Context, k key) (result, error) {
			if k.Namespace == "panic" {
				panic("boom")
			}
			return result{}, errBoom
		})
		for minute := 1; minute <= 2; minute++ {
			for i := range 10 {
				r.Add(key{Name: strings.Repeat("a", i)})
				r.Add(key{Namespace: "panic", Name: strings.Repeat("a", i)})
			}
			r.step(time.Second)
			r.step(time.Minute)
			for _, message := range []string{"Handler failed", "Handler panicked", "Giving up on key"} {
				if lines := r.logs.Containing(message); len(lines) != minute {
					r.Errorf("after %d minutes: %q", minute, lines)
				}
			}
		}
		r.wantLog(`"Handler failed" err="boom" controller="test" skipped=9`)
	})
}
