package clock

import (
	"time"

	utilsclock "k8s.io/utils/clock"
)

// A timer is armed again if the clock moved while it was being armed. A clock that
// wraps real time always moves, so after minRearms tries we accept a timer that is
// late by less than runningDrift.
const (
	minRearms    = 4
	runningDrift = time.Millisecond
)

// at calls f, at least once, when c reaches t. f must not block or use c, because
// the FakeClock of k8s.io/utils calls it with its lock held.
func at(c Clock, t time.Time, f func()) (stop func()) {
	before := c.Now()
	for rearms := 0; before.Before(t); rearms++ {
		stop := afterFunc(c, t.Sub(before), f)
		if isReal(c) {
			return stop
		}
		// If the clock moved while we armed, the timer may count from the later time.
		after := c.Now()
		drift := after.Sub(before).Abs()
		if drift == 0 || rearms >= minRearms && drift < runningDrift && after.Before(t) {
			return stop
		}
		stop()
		before = after
	}
	f()
	return func() {}
}

// afterFunc is time.AfterFunc on c. Clock itself promises only channel timers.
func afterFunc(c Clock, d time.Duration, f func()) (stop func()) {
	switch c := c.(type) {
	case Waker:
		timer := c.WakeAfter(d, f)
		return func() { timer.Stop() }
	case utilsclock.WithDelayedExecution:
		timer := c.AfterFunc(d, f)
		return func() { timer.Stop() }
	}
	timer := c.NewTimer(d)
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-timer.C():
			f()
		case <-stopped:
			timer.Stop()
		}
	}()
	return func() {
		close(stopped)
		<-done
	}
}
