package condition

import (
	"errors"

	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/panics"
)

// An announcer calls OnTransition.
type announcer struct {
	shared       *shared
	metrics      *metrics
	onTransition func(old, cur Condition)
	panicLog     errlog.Limiter
}

// run returns when the Manager has stopped and nothing is left to announce. It wakes
// for TTLs itself, since the writer may be waiting for the server.
func (a *announcer) run(log klog.Logger) {
	alarm := clock.NewAlarm(a.shared.clock)
	for {
		a.shared.lock()
		wanted := &a.shared.state.wanted
		ready, nextExpiry, phase := wanted.transitions.take(), wanted.nextExpiry, a.shared.phase
		a.shared.unlock()
		a.announce(log, ready)
		switch phase {
		case stopped:
			return
		case stopping:
			nextExpiry = never
		}
		a.shared.wakeAnnouncer.wait(nil, alarm, nextExpiry)
	}
}

// announce makes the calls on another goroutine, which a runtime.Goexit may end.
func (a *announcer) announce(log klog.Logger, queue []transition) {
	for len(queue) > 0 {
		err := <-panics.Go(func() error {
			for ; len(queue) > 0; queue = queue[1:] {
				a.onTransition(queue[0].old, queue[0].cur)
			}
			return nil
		})
		if crash, ok := errors.AsType[panics.Error](err); ok {
			a.metrics.callbackPanics.Inc()
			a.panicLog.Error(log, a.shared.clock.Now(), err, "OnTransition panicked", "type", queue[0].cur.Type, "stack", crash.Stack)
			queue = queue[1:]
		}
	}
}
