package clock_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	utilsclock "k8s.io/utils/clock"
	utilsfake "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type fakeClock interface {
	utilsclock.WithDelayedExecution
	Step(time.Duration)
}

func fakes() map[string]fakeClock {
	return map[string]fakeClock{"clocktest": clocktest.NewFake(time.Now()), "utils": utilsfake.NewFakeClock(time.Now())}
}

// withoutAfterFunc hides all but the methods of Clock.
type withoutAfterFunc struct{ clock.Clock }

// A subject is a clock under test. After step, every goroutine is at rest.
type subject struct {
	*testing.T
	clock clock.Clock
	step  func(time.Duration)
}

// onEveryClock runs a test in a bubble, which also fails if a goroutine is left.
func onEveryClock(t *testing.T, test func(subject)) {
	t.Helper()
	for _, name := range []string{"real", "clocktest", "utils"} {
		for _, plain := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					c, step := clock.Clock(clock.Real{}), synctest.Sleep
					if fake, ok := fakes()[name]; ok {
						c, step = fake, fake.Step
					}
					if plain {
						c = withoutAfterFunc{c}
					}
					test(subject{t, c, func(d time.Duration) {
						synctest.Wait()
						step(d)
						synctest.Wait()
					}})
				})
			})
		}
	}
}

func TestAnAlarmRingsOnceAtItsLastDeadline(t *testing.T) {
	onEveryClock(t, func(t subject) {
		c, step := t.clock, t.step
		alarm := clock.NewAlarm(c)
		expect := func(when string, rings int) {
			t.Helper()
			if len(alarm.C()) != rings {
				t.Errorf("%s: %d rings, want %d", when, len(alarm.C()), rings)
			}
		}
		alarm.Set(c.Now())
		expect("a deadline that has passed", 1)
		alarm.Set(c.Now().Add(5))
		alarm.Set(c.Now().Add(10))
		step(9)
		expect("replaced deadlines", 0)
		step(1)
		if at := <-alarm.C(); !at.Equal(c.Now()) {
			t.Errorf("delivered %v at %v", at, c.Now())
		}
		alarm.Set(c.Now().Add(1))
		alarm.Stop()
		step(100)
		expect("stopped", 0)
	})
}

func TestSleepEndsWithTheClockOrTheContext(t *testing.T) {
	onEveryClock(t, func(t subject) {
		c, step := t.clock, t.step
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error, 2)
		go func() { done <- clock.Sleep(ctx, c, 10) }()
		go func() { done <- clock.Sleep(ctx, c, 20) }()
		if step(9); len(done) > 0 {
			t.Error("woke early")
		}
		if step(1); len(done) != 1 || <-done != nil {
			t.Error("did not wake")
		}
		cancel()
		if !errors.Is(<-done, context.Canceled) || !errors.Is(clock.Sleep(ctx, c, 0), context.Canceled) {
			t.Error("outlived the context")
		}
	})
}

func TestWithTimeoutEndsAsPackageContextsDoes(t *testing.T) {
	onEveryClock(t, func(t subject) {
		c, step := t.clock, t.step
		expect := func(ctx context.Context, want error) {
			t.Helper()
			if !errors.Is(ctx.Err(), want) || !errors.Is(context.Cause(ctx), want) {
				t.Errorf("got %v caused by %v, want %v", ctx.Err(), context.Cause(ctx), want)
			}
		}
		ctx, cancel := clock.WithTimeout(t.Context(), c, 10)
		child, cancelChild := context.WithCancel(ctx)
		defer cancelChild()
		step(9)
		expect(ctx, nil)
		step(1)
		cancel()
		expect(ctx, context.DeadlineExceeded)
		expect(child, context.DeadlineExceeded)

		ctx, cancel = clock.WithTimeout(t.Context(), c, 0)
		expect(ctx, context.DeadlineExceeded)
		cancel()

		parent, cancelParent := clock.WithTimeout(t.Context(), c, 10)
		ctx, cancel = clock.WithTimeout(parent, c, 10)
		defer cancel()
		cancelParent()
		step(0)
		step(10)
		expect(ctx, context.Canceled)
	})
}

// steppedWhileArming steps between a caller's reading of the time and its timer.
type steppedWhileArming struct {
	fakeClock
	steps []time.Duration
}

func (c *steppedWhileArming) AfterFunc(d time.Duration, f func()) utilsclock.Timer {
	if len(c.steps) > 0 {
		c.Step(c.steps[0])
		c.steps = c.steps[1:]
	}
	return c.fakeClock.AfterFunc(d, f)
}

func TestAStepWhileArmingIsNotLost(t *testing.T) {
	const second = time.Second
	for _, steps := range [][]time.Duration{
		{10 * second}, {20 * second}, {3 * second}, {1, 1, 1}, slices.Repeat([]time.Duration{time.Millisecond}, 20),
	} {
		for name, fake := range fakes() {
			deadline := fake.Now().Add(10 * second)
			alarm := clock.NewAlarm(&steppedWhileArming{fake, steps})
			alarm.Set(deadline)
			if rest := deadline.Sub(fake.Now()); rest > 0 {
				fake.Step(rest)
			}
			if len(alarm.C()) == 0 {
				t.Errorf("%s, steps of %v: no ring at the deadline", name, steps)
			}
		}
	}
}

func TestSleepUntilRacesWithStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // a lost step is a deadlock, which the bubble reports
		for _, fake := range fakes() {
			for range 2000 {
				deadline, done := fake.Now().Add(time.Second), make(chan error)
				go func() { done <- clock.SleepUntil(t.Context(), fake, deadline) }()
				go fake.Step(time.Second)
				testkit.Check(t, <-done)
			}
		}
	})
}

func TestWhoeverAStepWakesReadsTheTimeAtItsEnd(t *testing.T) {
	for name, fake := range fakes() {
		first, woke := clock.NewAlarm(fake), make(chan time.Time)
		first.Set(fake.Now().Add(1))
		for later := range time.Duration(2000) { // they keep the step going
			clock.NewAlarm(fake).Set(fake.Now().Add(2 + later))
		}
		go func() {
			<-first.C()
			woke <- fake.Now()
		}()
		fake.Step(time.Hour)
		if early := fake.Since(<-woke); early != 0 {
			t.Errorf("%s: read a time %v before the step's end", name, early)
		}
	}
}

func TestATimeoutIsDoneWhenTheStepReturns(t *testing.T) {
	for name, fake := range fakes() {
		ctx, cancel := clock.WithTimeout(t.Context(), fake, time.Second)
		fake.Step(time.Second)
		select {
		case <-ctx.Done():
		default:
			t.Errorf("%s: not done", name)
		}
		cancel()
	}
}

func TestOnlyTheRealClockGivesADeadline(t *testing.T) {
	for c, want := range map[clock.Clock]bool{clock.Real{}: true, &clock.Real{}: true, clocktest.NewFake(time.Now()): false} {
		ctx, cancel := clock.WithTimeout(t.Context(), c, time.Hour)
		if _, has := ctx.Deadline(); has != want {
			t.Errorf("%T has a deadline: %v", c, has)
		}
		cancel()
	}
}

func TestAnEndedWaitLeavesNoTimer(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	ours, utils := clocktest.NewFake(time.Now()), utilsfake.NewFakeClock(time.Now())
	for name, c := range map[string]clock.Clock{
		"clocktest": ours, "utils": utils, "plain": withoutAfterFunc{utils}, "stepped": &steppedWhileArming{utils, []time.Duration{1}},
	} {
		_, cancel := clock.WithTimeout(t.Context(), c, time.Hour)
		cancel()
		alarm := clock.NewAlarm(c)
		alarm.Set(c.Now().Add(time.Hour))
		alarm.Set(c.Now().Add(time.Minute))
		alarm.Stop()
		if alarm.Stop(); utils.HasWaiters() || ours.BlockUntil(ended, 1) == nil {
			t.Fatalf("%s: a timer is left", name)
		}
	}
}

func isDone(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	default:
		return false
	}
}

func TestATimeoutIsDoneWhenItsParentIs(t *testing.T) {
	onEveryClock(t, func(t subject) {
		parent, cancelParent := context.WithCancel(t.Context())
		child := func() context.Context {
			ctx, cancel := clock.WithTimeout(parent, t.clock, time.Hour)
			t.Cleanup(cancel)
			return ctx
		}
		asked, unasked := child(), child()
		if cancelParent(); asked.Err() == nil || !isDone(asked) {
			t.Error("Err and Done do not both say that it has ended")
		}
		if !isDone(child()) {
			t.Error("the child of an ended context is not done at once")
		}
		if t.step(0); !isDone(unasked) {
			t.Error("Done stays open unless Err is called")
		}
	})
}
