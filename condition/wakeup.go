package condition

import (
	"time"

	"github.com/nodekit/nodekit/clock"
)

// A wakeup wakes one goroutine. Sends never block, and merge until it wakes.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) send() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// wait returns at a send, at the deadline or when done is closed.
func (w wakeup) wait(done <-chan struct{}, alarm *clock.Alarm, deadline time.Time) {
	if deadline.Before(never) {
		alarm.Set(deadline)
		defer alarm.Stop()
	}
	select {
	case <-w:
	case <-alarm.C():
	case <-done:
	}
}
