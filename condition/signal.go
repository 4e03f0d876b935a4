package condition

import (
	"time"

	"github.com/nodekit/nodekit/clock"
)

// A signal wakes one goroutine. Sends never block, and merge until it wakes.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns at a send, at the deadline or when done is closed.
func (s signal) wait(done <-chan struct{}, alarm *clock.Alarm, deadline time.Time) {
	if deadline.Before(never) {
		alarm.Set(deadline)
		defer alarm.Stop()
	}
	select {
	case <-s:
	case <-alarm.C():
	case <-done:
	}
}
