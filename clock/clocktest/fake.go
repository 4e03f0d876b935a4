package clocktest

import (
	"container/heap"
	"context"
	"fmt"
	"time"

	utilsclock "k8s.io/utils/clock"

	"github.com/nodekit/nodekit/clock"
)

// Fake is a manual clock. Make one with [NewFake].
type Fake struct{ timeline }

var (
	_ utilsclock.WithTickerAndDelayedExecution = (*Fake)(nil)
	_ clock.Waker                              = (*Fake)(nil)
)

// NewFake returns a clock that stands at start.
func NewFake(start time.Time) *Fake {
	return &Fake{timeline{now: start, target: start}}
}

// Step moves the clock on by d and fires what falls due on the way, including
// timers that callbacks arm meanwhile. A negative d sets the clock back.
func (f *Fake) Step(d time.Duration) {
	f.mu.Lock()
	f.target = f.target.Add(d)
	f.mu.Unlock()
	for arrived := false; !arrived; {
		var callbacks []func()
		callbacks, arrived = f.advance()
		for _, callback := range callbacks {
			callback()
		}
	}
}

// advance moves the time to the next AfterFunc callback, or else to the target. It
// returns the callbacks that fell due on the way.
func (f *Fake) advance() (callbacks []func(), arrived bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.pending) > 0 && !f.pending[0].deadline.After(f.target) {
		t := f.pending[0]
		heap.Pop(&f.pending)
		f.now = t.deadline
		if t.callback == nil {
			t.send()
			continue
		}
		if callbacks = append(callbacks, t.callback); !t.atEnd {
			return callbacks, false
		}
	}
	f.now = f.target
	return callbacks, true
}

// BlockUntil waits until at least that many timers, tickers and sleepers are
// pending. If ctx ends first, the error wraps the context's.
func (f *Fake) BlockUntil(ctx context.Context, timers int) error {
	for {
		f.mu.Lock()
		pending := len(f.pending)
		if pending >= timers {
			f.mu.Unlock()
			return nil
		}
		if f.armed == nil {
			f.armed = make(chan struct{})
		}
		armed := f.armed
		f.mu.Unlock()

		select {
		case <-armed:
		case <-ctx.Done():
			return fmt.Errorf("clocktest: %d of %d timers pending: %w", pending, timers, ctx.Err())
		}
	}
}

// Now returns the clock's time.
func (f *Fake) Now() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.now
}

// Since returns how far the clock is past t.
func (f *Fake) Since(t time.Time) time.Duration { return f.Now().Sub(t) }

// Sleep blocks until other goroutines have stepped the clock by d.
func (f *Fake) Sleep(d time.Duration) { <-f.After(d) }

// After is NewTimer(d).C().
func (f *Fake) After(d time.Duration) <-chan time.Time { return f.NewTimer(d).C() }

// NewTimer returns a timer that fires once the clock has moved by d.
func (f *Fake) NewTimer(d time.Duration) utilsclock.Timer {
	t := &timer{clock: &f.timeline, c: make(chan time.Time, 1)}
	t.Reset(d)
	return t
}

// AfterFunc has the Step that moves the clock by d call callback. If d is not
// positive, callback runs at once in a goroutine of its own.
func (f *Fake) AfterFunc(d time.Duration, callback func()) utilsclock.Timer {
	t := &timer{clock: &f.timeline, callback: callback}
	t.Reset(d)
	return t
}

// WakeAfter is AfterFunc, but the clock does not stop at the deadline. Step calls
// wake when it has reached its end, or before the next AfterFunc callback.
func (f *Fake) WakeAfter(d time.Duration, wake func()) utilsclock.Timer {
	t := &timer{clock: &f.timeline, callback: wake, atEnd: true}
	t.Reset(d)
	return t
}

// Tick is NewTicker(d).C().
func (f *Fake) Tick(d time.Duration) <-chan time.Time { return f.NewTicker(d).C() }

// NewTicker returns a ticker that drops the ticks a slow receiver misses. If d
// is not positive it never ticks.
func (f *Fake) NewTicker(d time.Duration) utilsclock.Ticker {
	t := &timer{clock: &f.timeline, period: d}
	if d > 0 {
		t.c = make(chan time.Time, 1)
		t.Reset(d)
	}
	return ticker{t}
}
