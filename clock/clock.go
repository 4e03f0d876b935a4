package clock

import (
	"time"

	utilsclock "k8s.io/utils/clock"
)

// Clock tells the time and makes timers. It is the type that client-go takes.
type Clock = utilsclock.Clock

// Real is the system's clock, or the bubble's inside testing/synctest.
type Real = utilsclock.RealClock

// A Waker is a manual clock that stops at the deadline of each AfterFunc callback
// during a step, as clocktest.Fake does. The waits of this package use WakeAfter on
// such a clock, so that the goroutines they wake do not read a time inside the step.
type Waker interface {
	// WakeAfter is AfterFunc, but calls wake only when the step has reached its end.
	WakeAfter(d time.Duration, wake func()) utilsclock.Timer
}

func isReal(c Clock) bool {
	switch c.(type) {
	case Real, *Real:
		return true
	}
	return false
}
