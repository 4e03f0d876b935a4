package workqueuectl_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

func TestNewNamesTheBadArgument(t *testing.T) {
	for want, opts := range map[string]options{
		"Options.Workers":             {Workers: -1},
		"Options.MaxAttempts":         {MaxAttempts: -1},
		"Options.Timeout":             {Timeout: -1},
		"Options.ShutdownGrace":       {ShutdownGrace: -1},
		"Options.Rate.PerSecond":      {Rate: workqueuectl.Rate{PerSecond: -1}},
		"Options.Rate.Burst":          {Rate: workqueuectl.Rate{PerSecond: 1, Burst: -1}},
		"Burst but no PerSecond":      {Rate: workqueuectl.Rate{Burst: 5}},
		"Options.RetryRate.PerSecond": {RetryRate: workqueuectl.Rate{PerSecond: math.NaN()}},
		"Options.RetryRate.Burst":     {RetryRate: workqueuectl.Rate{Burst: -1}},
		"Retry is Disabled":           {Retry: backoff.Policy{Disabled: true}},
		"Policy.Factor":               {Retry: backoff.Policy{Factor: 0.5}},
	} {
		_, err := workqueuectl.New("test", succeed, opts)
		testkit.ErrorContains(t, err, want)
	}
	for _, name := range []string{"", "\xff"} {
		_, err := workqueuectl.New(name, succeed, options{})
		testkit.ErrorContains(t, err, "name is")
	}
	_, err := workqueuectl.New("test", nil, options{})
	testkit.ErrorContains(t, err, "reconcile is nil")
}

func TestAddsBeforeARunMergeAndKeepTheirOrder(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.build(options{}, succeed)
		r.Add(b)
		r.Add(a)
		r.AddNow(b)
		r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Queued})
		r.start()
		r.wantCalls("b", "a")
		r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Idle})
		r.stop()
		r.wantSilence()
	})
}

func TestAddsDuringARunCauseOneMoreAndNeverOneBeside(t *testing.T) {
	inBubble(t, func(r *rig) {
		g := make(gate)
		r.launch(options{Workers: 4}, g.handle)
		r.Add(a)
		r.wantCalls("a")
		r.Add(a)
		r.AddNow(a)
		r.wantCalls()
		r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Running})
		g <- nil
		r.wantCalls("a")
		g <- nil
		r.wantNoMoreCalls()
	})
}

func TestEveryWorkerIsPutToUse(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{Workers: 16}, untilCancelled)
		for i := range 20 {
			r.Add(named(fmt.Sprint(i)))
		}
		if calls := r.takeCalls(); len(calls) != 16 {
			t.Errorf("%d keys run, want 16", len(calls))
		}
	})
}

func TestUnderContentionNoAddIsLostAndNoKeyRunsTwiceAtOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		var keys [32]struct{ written, seen, running atomic.Int64 }
		c, err := workqueuectl.New("test", func(_ context.Context, i int) (result, error) {
			defer keys[i].running.Add(-1)
			if keys[i].running.Add(1) > 1 {
				t.Errorf("key %d runs twice at once", i)
			}
			written := keys[i].written.Load()
			runtime.Gosched()
			if keys[i].seen.Swap(written) != written && written%7 == 0 {
				return result{}, errBoom
			}
			return result{}, nil
		}, workqueuectl.Options[int]{Workers: 8})
		r.check(err)
		testkit.Start(quiet(r.Context()), r, c.Run)

		var producers sync.WaitGroup
		for _, add := range []func(int){c.Add, c.AddNow, c.AddNow} {
			producers.Go(func() {
				for n := range 5000 {
					keys[n%len(keys)].written.Add(1)
					add(n % len(keys))
					if n%16 == 0 {
						runtime.Gosched()
					}
				}
			})
		}
		producers.Wait()
		r.check(c.Drain(r.Context()))
		for i := range keys {
			if written, seen := keys[i].written.Load(), keys[i].seen.Load(); seen != written {
				t.Errorf("key %d: the last run saw write %d of %d", i, seen, written)
			}
		}
	})
}

func TestByDefaultAFailureIsRetriedForEverFrom100msToAMinuteWithJitter(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{}, fail)
		r.Add(a)
		r.wantCalls("a")
		ceiling, delays := 100*time.Millisecond, map[time.Duration]bool{}
		for failures := 1; failures <= 100; failures++ {
			status := r.Status(a)
			delay := status.NextAttempt.Sub(r.clock.Now())
			if status.Failures != failures || delay > ceiling || delay < ceiling*8/10 {
				r.Fatalf("after %d failures: %+v, in %v; want just under %v", failures, status, delay, ceiling)
			}
			r.wantCallsAfter(delay, "a")
			ceiling, delays[delay] = min(2*ceiling, time.Minute), true
		}
		if len(delays) < 90 {
			r.Errorf("only %d different delays in 100", len(delays))
		}
		r.wantLog(`"Handler failed" err="boom" controller="test" key="a" attempt=1 `)
	})
}

func TestMaxAttemptsAndPermanentErrorsDropAKeyUntilItIsAddedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		err      error
		attempts int
	}{
		"MaxAttempts": {errBoom, 3},
		"Permanent":   {fmt.Errorf("wrapped: %w", backoff.Permanent(errBoom)), 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				onDrop := func(k key, err error) { r.note(fmt.Sprint("dropped ", k, ": ", err)) }
				r.launch(options{MaxAttempts: 3, OnDrop: onDrop}, func(context.Context, key) (result, error) {
					return result{RequeueAfter: time.Minute}, test.err
				})
				for range 2 {
					r.Add(a)
					r.step(time.Hour)
					r.wantCalls(append([]string{"a", "a", "a"}[:test.attempts], "dropped a: "+test.err.Error())...)
					r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Idle})
				}
				r.wantLog("Giving up on key", fmt.Sprint(`key="a" attempts=`, test.attempts))
				if lines := r.logs.Containing("panicked"); len(lines) > 0 {
					r.Errorf("logged %q", lines)
				}
			})
		})
	}
}

func TestOnDropMayUseTheControllerAndMayPanic(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{MaxAttempts: 1, OnDrop: func(k key, _ error) {
			if k == a {
				r.Add(b)
				panic("in OnDrop")
			}
		}}, fail)
		r.Add(a)
		r.wantCalls("a", "b")
		r.wantLog("OnDrop panicked", "in OnDrop")
	})
}

func TestTheLatestOfBackoffRequeueAfterAndRetryAfterHolds(t *testing.T) {
	for _, test := range []struct{ requeueAfter, retryAfter, want time.Duration }{
		{time.Millisecond, time.Millisecond, time.Second},
		{time.Hour, time.Minute, time.Hour},
		{time.Minute, time.Hour, time.Hour},
	} {
		onEveryClock(t, func(r *rig) {
			r.launch(options{Retry: exact}, func(context.Context, key) (result, error) {
				return result{RequeueAfter: test.requeueAfter}, backoff.RetryAfter(errBoom, test.retryAfter)
			})
			r.Add(a)
			r.wantCalls("a")
			r.Add(a)
			r.wantCallsAfter(test.want, "a")
		})
	}
}

func TestSuccessCancelsAStaleRetryAndClearsTheFailures(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		g := make(gate)
		r.launch(options{Retry: exact}, g.handle)
		r.Add(a)
		g <- errBoom
		r.wantStatus(a, workqueuectl.Status{
			State: workqueuectl.Waiting, Failures: 1, LastError: errBoom, NextAttempt: r.clock.Now().Add(time.Second),
		})
		r.AddNow(a)
		g <- nil
		r.wantCalls("a", "a")
		r.wantNoMoreCalls()

		r.Add(a)
		g <- errBoom
		r.wantCalls("a")
		r.wantCallsAfter(time.Second, "a")
	})
}

func TestEachRunReplacesTheRequeueOfTheLast(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{}, func(context.Context, key) (result, error) { return result{RequeueAfter: time.Minute}, nil })
		r.Add(a)
		r.step(30 * time.Second)
		r.Add(a)
		r.wantCalls("a", "a")
		r.wantCallsAfter(time.Minute, "a")
		r.wantSilence()
	})
}

func TestTheEarliestAddAfterWinsAndOutlastsOtherRuns(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{}, succeed)
		r.AddAfter(a, time.Hour)
		r.AddAfter(a, time.Minute)
		r.AddAfter(a, 2*time.Minute)
		r.AddAfter(a, -1)
		r.wantCalls("a")
		r.wantCallsAfter(time.Minute, "a")
		r.wantNoMoreCalls()
	})
}

func TestADelayTooLongToCountDoesNotWrapAround(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{}, func(context.Context, key) (result, error) { return result{RequeueAfter: math.MaxInt64}, nil })
		r.step(time.Hour)
		r.AddAfter(a, math.MaxInt64)
		r.Add(b)
		r.wantCalls("b")
		r.wantNoMoreCalls()
	})
}

func TestForgetCancelsWhatIsQueuedDelayedOrToBeRetried(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		g := make(gate)
		r.launch(options{}, g.handle)
		r.Add(named("failed"))
		g <- errBoom
		r.Add(named("running"))
		r.wantCalls("failed", "running")
		r.Add(named("running"))
		r.Add(named("queued"))
		r.AddAfter(named("delayed"), time.Minute)
		for _, name := range []string{"failed", "running", "queued", "delayed", "unknown"} {
			r.Forget(named(name))
		}
		g <- errBoom
		r.wantStatus(named("failed"), workqueuectl.Status{State: workqueuectl.Idle})
		r.wantNoMoreCalls()
	})
}

func explode() { panic(backoff.Permanent(errBoom)) }

func TestAPanicIsAFailureLoggedWithItsStack(t *testing.T) {
	for want, crash := range map[string]func(){"workqueuectl_test.explode": explode, "runtime.Goexit was called": runtime.Goexit} {
		inBubble(t, func(r *rig) {
			r.launch(options{Retry: exact}, func(context.Context, key) (result, error) {
				crash()
				return result{}, nil
			})
			r.Add(a)
			r.wantCalls("a")
			r.wantCallsAfter(time.Second, "a")
			testkit.ErrorContains(t, r.Status(a).LastError, "panic: ")
			r.wantLog("Handler panicked", want, "keys_test.go")
			r.stop()
		})
	}
}

func TestTimeoutCancelsTheHandlerByTheInjectedClock(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{Timeout: 5 * time.Second, Retry: exact}, untilCancelled)
		r.Add(a)
		r.step(5*time.Second - 1)
		r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Running})
		r.step(1)
		r.wantStatus(a, workqueuectl.Status{
			State: workqueuectl.Waiting, Failures: 1, LastError: context.DeadlineExceeded, NextAttempt: r.clock.Now().Add(time.Second),
		})
	})
}

func TestALongRunIsNamedInTheLogOnce(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		g := make(gate)
		r.launch(options{}, g.handle)
		r.step(time.Hour)
		r.Add(a)
		r.Add(b)
		r.step(29 * time.Second)
		g <- nil
		r.step(29 * time.Second)
		r.wantSilence()
		r.step(2 * time.Second)
		r.wantLog(`"Handler is taking unusually long" controller="test" key="b"`)
		r.step(time.Hour)
		if log := r.logged(); strings.Count(log, "\n") != 0 {
			r.Errorf("want one line:\n%s", log)
		}
	})
}

func TestHostileTextStaysTextInLogsAndErrors(t *testing.T) {
	const hostile = "\"%s\n\x1b[2J\r\xff"
	inBubble(t, func(r *rig) {
		r.launch(options{Workers: 4, Retry: exact}, func(ctx context.Context, k key) (result, error) {
			switch k.Namespace {
			case "panic":
				panic(hostile)
			case "drop":
				return result{}, backoff.Permanent(fmt.Errorf("%s", hostile))
			case "hang":
				<-ctx.Done()
			}
			return result{}, fmt.Errorf("%s", hostile)
		})
		for _, how := range []string{"panic", "drop", "hang", "fail"} {
			r.Add(key{Namespace: how, Name: hostile})
		}
		r.step(time.Minute)
		r.stop()
		r.wantLog("Handler panicked", "Giving up", "unusually long", "Handler failed", "Stopped with work left", `\x1b[2J`)
		if text := r.logged() + r.Drain(r.Context()).Error(); strings.ContainsAny(text, "\x1b\r") || !utf8.ValidString(text) || strings.Contains(text, "%!") {
			t.Errorf("raw text in %q", text)
		}
	})
}
