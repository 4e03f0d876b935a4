package workqueuectl_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	testingclock "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

func (r *rig) wantStillRunning() {
	r.Helper()
	synctest.Wait()
	if len(r.exited) > 0 {
		r.Fatalf("Run returned %v", <-r.exited)
	}
}

func (r *rig) wantSynced(want bool) {
	r.Helper()
	synctest.Wait()
	if got := r.HasSynced(); got != want {
		r.Fatalf("HasSynced() = %v", got)
	}
}

func TestRunWaitsForEveryInitialListAndSaysWhenThatDragsOn(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		first, second := newInformer(), newInformer()
		r.build(options{}, succeed)
		r.check(workqueuectl.WatchSelf(r.Controller, first))
		r.check(workqueuectl.WatchSelf(r.Controller, second))
		r.start()
		first.list(pod("a", "1", 1))
		r.Add(b)
		r.step(9 * time.Second)
		r.wantSilence()
		r.step(time.Second)
		r.wantLog("Still waiting for an informer's initial list", `informer="stub" after="10s"`)
		r.wantCalls()
		r.wantSynced(false)

		second.list()
		r.wantCalls("b", "a")
		r.wantSynced(true)
		r.stop()
		if !first.removed || !second.removed {
			r.Error("an event handler was not removed")
		}
	})
}

func TestRunCanBeStoppedWhileItWaitsForAnInformer(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := r.watchSelf(options{}, succeed)
		r.stop()
		r.wantSynced(false)
		if !informer.removed {
			t.Error("the event handler was not removed")
		}
	})
}

func TestHasSyncedWaitsUntilEachListedKeyWasTriedOrForgotten(t *testing.T) {
	inBubble(t, func(r *rig) {
		g := make(gate)
		r.watchSelf(options{}, g.handle).list(pod("a", "1", 1), pod("b", "2", 1), pod("c", "3", 1))
		r.Forget(named("c"))
		g <- nil
		r.wantSynced(false)
		r.Add(named("later"))
		g <- errBoom
		r.wantSynced(true)
	})
}

func TestRunFailsIfAnInformerRefusesItsHandler(t *testing.T) {
	inBubble(t, func(r *rig) {
		first, second := newInformer(), newInformer()
		second.refusal = errBoom
		r.build(options{}, succeed)
		r.check(workqueuectl.WatchSelf(r.Controller, first))
		r.check(workqueuectl.WatchSelf(r.Controller, second))
		r.start()
		if err := <-r.exited; !errors.Is(err, errBoom) || !first.removed {
			t.Errorf("Run returned %v, and the first handler's removal is %v", err, first.removed)
		}
	})
}

func TestRunCanBeCalledOnceAndInformersComeBeforeIt(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{}, succeed)
		testkit.ErrorContains(t, r.Controller.Run(r.Context()), `"test"`, "called twice")
		testkit.ErrorContains(t, workqueuectl.WatchSelf(r.Controller, newInformer()), "before Run")
		r.Add(a)
		r.wantCalls("a")
		r.stop()
		testkit.ErrorContains(t, r.Controller.Run(r.Context()), "called twice")
	})
}

func TestRunWithAnEndedContextRunsNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.build(options{}, succeed)
		r.Add(a)
		ctx, cancel := context.WithCancel(quiet(r.Context()))
		cancel()
		r.check(r.Controller.Run(ctx))
		r.wantCalls()
	})
}

func TestByDefaultAStopCancelsAtOnceAndThatIsNoFailure(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{MaxAttempts: 1, OnDrop: func(key, error) { r.note("dropped") }}, untilCancelled)
		r.Add(a)
		r.Add(b)
		r.wantCalls("a")
		r.stop()
		r.Add(named("late"))
		r.AddAfter(named("late"), time.Second)
		r.wantCalls()
		r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Queued})
		r.wantStatus(named("late"), workqueuectl.Status{State: workqueuectl.Idle})
		r.wantLog("Stopped with work left", "2 queued")
	})
}

func TestByDefaultAHandlersContextEndsTogetherWithRuns(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{}, func(ctx context.Context, _ key) (result, error) {
			if r.cancel(); ctx.Err() == nil {
				r.Error("the handler's context outlives Run's")
			}
			return result{}, nil
		})
		r.Add(a)
		r.check(<-r.exited)
	})
}

func TestAHandlersContextEndsWithItsRunIfThereIsATimeoutAndOtherwiseWithRun(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Hour} {
		inBubble(t, func(r *rig) {
			r.launch(options{Timeout: timeout, ShutdownGrace: time.Hour}, func(ctx context.Context, _ key) (result, error) {
				context.AfterFunc(ctx, func() { r.note("ended") })
				return result{}, nil
			})
			r.Add(a)
			if timeout == 0 {
				r.wantCalls("a")
				r.stop()
				r.wantCalls("ended")
			} else {
				r.wantCalls("a", "ended")
			}
		})
	}
}

func TestRunLeavesNoTimerBehind(t *testing.T) {
	inBubble(t, func(r *rig) {
		fake, g := testingclock.NewFakeClock(time.Now()), make(gate)
		r.clock = fake
		r.watchSelf(options{ShutdownGrace: time.Minute}, g.handle).list(pod("a", "A", 1))
		r.cancel()
		r.wantStillRunning()
		g <- errBoom
		if r.stop(); fake.HasWaiters() {
			r.Errorf("%d timers are left", fake.Waiters())
		}
	})
}

func TestAStopGivesRunsTheGraceAndThenCancelsAndJoinsThem(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		stubborn := make(chan struct{})
		r.launch(options{ShutdownGrace: 10 * time.Second}, func(ctx context.Context, _ key) (result, error) {
			<-ctx.Done()
			r.note("cancelled")
			<-stubborn
			return result{}, nil
		})
		r.Add(a)
		r.wantCalls("a")
		r.cancel()
		r.wantCallsAfter(10*time.Second, "cancelled")
		r.step(time.Minute)
		r.wantStillRunning()
		r.wantLog("unusually long", `key="a"`)
		close(stubborn)
		r.check(<-r.exited)
	})
}

func TestTheGraceTakesNoNewWorkAndEndsWithTheLastRun(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		g := make(gate)
		r.launch(options{ShutdownGrace: time.Hour}, g.handle)
		r.Add(a)
		r.Add(b)
		r.wantCalls("a")
		r.cancel()
		g <- nil
		r.wantCalls()
		if len(r.exited) == 0 {
			r.Error("Run waits out the grace")
		}
	})
}

func TestDrainWaitsForQueuedRunningAndRetriedKeysButNotForTimers(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		g := make(gate)
		r.build(options{Retry: exact}, g.handle)
		r.Add(a)
		r.AddAfter(b, time.Hour)
		for range 2 {
			go func() { r.note(errors.Join(errors.New("drained"), r.Drain(r.Context())).Error()) }()
		}
		r.wantCalls()
		r.start()
		g <- errBoom
		r.step(time.Second)
		r.wantCalls("a", "a")
		g <- nil
		r.wantCalls("drained", "drained")
	})
}

func TestDrainSaysWhatIsLeft(t *testing.T) {
	inBubble(t, func(r *rig) {
		g := make(gate)
		r.launch(options{Retry: exact}, g.handle)
		r.Add(a)
		r.Add(b)
		r.Add(named("c"))
		g <- errBoom
		ctx, cancel := context.WithTimeout(r.Context(), time.Millisecond)
		defer cancel()
		err := r.Drain(ctx)
		testkit.ErrorContains(t, err, `1 queued, 1 running and 1 to be retried, such as "a" (last error "boom")`)
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v does not wrap the context's error", err)
		}

		time.AfterFunc(time.Millisecond, r.cancel)
		testkit.ErrorContains(t, r.Drain(r.Context()), "2 queued, 0 running", "has stopped")
	})
}

func TestDrainOfAnIdleControllerSucceedsEvenWithAnEndedContext(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.build(options{}, succeed)
		ctx, cancel := context.WithCancel(r.Context())
		cancel()
		for range 20 {
			r.check(r.Drain(ctx))
		}
	})
}
