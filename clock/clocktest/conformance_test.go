package clocktest_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	utilsclock "k8s.io/utils/clock"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
)

// A subject is a clock under test. After step, every goroutine is at rest.
type subject struct {
	utilsclock.WithTickerAndDelayedExecution
	*testing.T
	start time.Time
	step  func(time.Duration)
}

// conform runs a test on the fake, and on the real clock to prove the test right.
func conform(t *testing.T, test func(subject)) {
	t.Helper()
	run := func(t *testing.T, c utilsclock.WithTickerAndDelayedExecution, step func(time.Duration)) {
		t.Helper()
		test(subject{c, t, c.Now(), func(d time.Duration) {
			synctest.Wait()
			step(d)
			synctest.Wait()
		}})
	}
	t.Run("real", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { run(t, clock.Real{}, synctest.Sleep) })
	})
	t.Run("fake", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			fake := clocktest.NewFake(time.Now())
			run(t, fake, fake.Step)
		})
	})
}

const silent = time.Duration(-1)

// expect checks the time since the start that c delivers now.
func (s subject) expect(c <-chan time.Time, want time.Duration) {
	s.Helper()
	got := silent
	select {
	case at := <-c:
		got = at.Sub(s.start)
	default:
	}
	if got != want {
		s.Errorf("received %v, want %v", got, want)
	}
}

func (s subject) expectActive(got, want bool) {
	s.Helper()
	if got != want {
		s.Errorf("the timer was active: %v, want %v", got, want)
	}
}

func TestATimerFiresOnceWithItsDeadline(t *testing.T) {
	conform(t, func(s subject) {
		timer, after := s.NewTimer(10), s.After(10)
		s.step(9)
		s.expect(timer.C(), silent)
		s.step(5)
		s.expect(timer.C(), 10)
		s.expect(after, 10)
		s.step(100)
		s.expect(timer.C(), silent)
		s.expectActive(timer.Stop(), false)
	})
}

func TestAStoppedTimerDeliversNothing(t *testing.T) {
	conform(t, func(s subject) {
		fired, pending, callback := s.NewTimer(1), s.NewTimer(10), s.AfterFunc(10, func() { s.Error("called") })
		s.step(1)
		for _, timer := range []utilsclock.Timer{fired, pending, callback} {
			s.expectActive(timer.Stop(), true)
			s.expectActive(timer.Stop(), false)
		}
		s.step(100)
		s.expect(fired.C(), silent)
		s.expect(pending.C(), silent)
	})
}

func TestResetOfAFiredUnreadTimerDropsItsValue(t *testing.T) {
	conform(t, func(s subject) {
		timer := s.NewTimer(1)
		s.step(1)
		s.expectActive(timer.Reset(5), true)
		s.expect(timer.C(), silent)
		s.step(5)
		s.expect(timer.C(), 6)
		s.expectActive(timer.Reset(5), false)
	})
}

func TestZeroTimersNeedNoStep(t *testing.T) {
	conform(t, func(s subject) {
		called := make(chan struct{})
		s.AfterFunc(0, func() { close(called) })
		<-called
		<-s.After(0)
		<-s.NewTimer(-1).C()
		s.Sleep(0)
		if moved := s.Since(s.start); moved != 0 {
			s.Errorf("the clock moved by %v", moved)
		}
	})
}

func TestATickerDropsMissedTicksKeepsItsPhaseAndStops(t *testing.T) {
	conform(t, func(s subject) {
		ticker := s.NewTicker(10)
		s.step(10)
		s.expect(ticker.C(), 10)
		s.step(35)
		s.expect(ticker.C(), 20)
		s.expect(ticker.C(), silent)
		s.step(5)
		s.expect(ticker.C(), 50)
		s.step(10)
		ticker.Stop()
		s.step(100)
		s.expect(ticker.C(), silent)
	})
}

func TestCallbacksRunInOrderOfDeadlineAndMayUseTheClock(t *testing.T) {
	conform(t, func(s subject) {
		var mu sync.Mutex
		var seen []time.Duration
		note := func() {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, s.Since(s.start))
		}
		s.AfterFunc(30, note)
		s.AfterFunc(10, note)
		s.AfterFunc(15, func() { s.AfterFunc(5, note) })
		s.step(100)
		if want := []time.Duration{10, 20, 30}; !slices.Equal(seen, want) {
			s.Errorf("called at %v, want %v", seen, want)
		}
	})
}

func TestSleepWaitsForTimeToMove(t *testing.T) {
	conform(t, func(s subject) {
		woke := make(chan time.Time, 1)
		go func() {
			s.Sleep(10)
			woke <- s.Now()
		}()
		s.step(9)
		s.expect(woke, silent)
		s.step(1)
		s.expect(woke, 10)
	})
}
