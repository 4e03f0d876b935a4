package clocktest

import (
	"container/heap"
	"context"
	"fmt"
	"sync"
	"time"

	utilsclock "k8s.io/utils/clock"
)

// Fake is a manual clock. Make one with [NewFake].
type Fake struct {
	mu      sync.Mutex
	now     time.Time
	target  time.Time // where the steps under way will leave now
	pending timerHeap
	armings uint64
	armed   chan struct{} // closed at the next arming; nil unless BlockUntil waits
}

var _ utilsclock.WithTickerAndDelayedExecution = (*Fake)(nil)

// NewFake returns a clock that stands at start.
func NewFake(start time.Time) *Fake {
	return &Fake{now: start, target: start}
}

// Step moves the clock on by d and fires what falls due on the way, including
// timers that callbacks arm meanwhile. A negative d sets the clock back.
func (f *Fake) Step(d time.Duration) {
	f.mu.Lock()
	f.target = f.target.Add(d)
	for len(f.pending) > 0 && !f.pending[0].deadline.After(f.target) {
		t := f.pending[0]
		heap.Pop(&f.pending)
		f.now = t.deadline
		switch {
		case t.callback == nil:
			t.send()
		case t.locked:
			t.callback()
		default:
			f.mu.Unlock()
			t.callback()
			f.mu.Lock()
		}
	}
	f.now = f.target
	f.mu.Unlock()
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
	t := &timer{clock: f, c: make(chan time.Time, 1)}
	t.Reset(d)
	return t
}

// AfterFunc has the Step that moves the clock by d call callback. If d is not
// positive, callback runs at once in a goroutine of its own.
func (f *Fake) AfterFunc(d time.Duration, callback func()) utilsclock.Timer {
	t := &timer{clock: f, callback: callback}
	t.Reset(d)
	return t
}

// Tick is NewTicker(d).C().
func (f *Fake) Tick(d time.Duration) <-chan time.Time { return f.NewTicker(d).C() }

// NewTicker returns a ticker that drops the ticks a slow receiver misses. If d
// is not positive it never ticks.
func (f *Fake) NewTicker(d time.Duration) utilsclock.Ticker {
	t := &timer{clock: f, period: d}
	if d > 0 {
		t.c = make(chan time.Time, 1)
		t.Reset(d)
	}
	return ticker{t}
}
