package clock_test

import (
	"testing"
	"time"

	utilsclock "k8s.io/utils/clock"
	utilsfake "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
)

// A watchedClock keeps the callback of each timer, and lets a test act while one is armed.
type watchedClock struct {
	*utilsfake.FakeClock
	whileArming func()
	callbacks   []func()
}

func newWatchedClock() *watchedClock {
	return &watchedClock{FakeClock: utilsfake.NewFakeClock(time.Now()), whileArming: func() {}}
}

func (c *watchedClock) AfterFunc(d time.Duration, f func()) utilsclock.Timer {
	c.callbacks = append(c.callbacks, f)
	c.whileArming()
	return c.FakeClock.AfterFunc(d, f)
}

func TestAClockThatAlwaysMovesIsArmedOnlyAFewTimes(t *testing.T) {
	for drift, most := range map[time.Duration]int{0: 1, time.Microsecond: 10} {
		c := newWatchedClock()
		c.whileArming = func() { c.Step(drift) }
		alarm := clock.NewAlarm(c)
		alarm.Set(c.Now().Add(time.Millisecond))
		if c.Step(time.Millisecond); len(c.callbacks) > most || len(alarm.C()) != 1 {
			t.Errorf("with a drift of %v: %d timers and %d rings", drift, len(c.callbacks), len(alarm.C()))
		}
	}
}

func TestATimerThatWasTooLateToStopDoesNotRing(t *testing.T) {
	c := newWatchedClock()
	alarm := clock.NewAlarm(c)
	expectSilence := func(when string, lateTimer int) {
		t.Helper()
		if c.callbacks[lateTimer](); len(alarm.C()) > 0 {
			t.Fatalf("rang %s", when)
		}
	}
	alarm.Set(c.Now().Add(1))
	c.Step(1)
	<-alarm.C()
	expectSilence("twice", 0)
	alarm.Set(c.Now().Add(1))
	expectSilence("for a replaced deadline", 0)
	alarm.Stop()
	expectSilence("after Stop", 1)
}

func TestAStopThatOvertakesASetLeavesNoTimer(t *testing.T) {
	c := newWatchedClock()
	alarm := clock.NewAlarm(c)
	c.whileArming = alarm.Stop
	if alarm.Set(c.Now().Add(1)); c.HasWaiters() {
		t.Error("a timer is left")
	}
}
