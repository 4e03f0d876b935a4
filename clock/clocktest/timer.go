package clocktest

import (
	"cmp"
	"container/heap"
	"sync"
	"time"
)

// A timeline is a clock's time and its timers. mu guards every other field, and
// the deadline, arming and position of each timer. No callback runs under it.
type timeline struct {
	mu      sync.Mutex
	now     time.Time
	target  time.Time // where the steps under way will leave now
	pending timerHeap
	armings uint64        // how often a timer has been armed
	armed   chan struct{} // closed at the next arming; nil unless BlockUntil waits
}

// A timer has either a channel or a callback.
type timer struct {
	clock    *timeline
	c        chan time.Time
	callback func()
	atEnd    bool          // the callback waits for the end of the step; see WakeAfter
	period   time.Duration // tickers only

	deadline time.Time
	arming   uint64 // orders equal deadlines
	position int    // in clock.pending, counted from 1; 0 when not pending
}

func (t *timer) C() <-chan time.Time { return t.c }

func (t *timer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	return t.disarm()
}

func (t *timer) Reset(d time.Duration) bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	wasActive := t.disarm()
	switch {
	case d > 0:
		t.arm(t.clock.now.Add(d))
	case t.callback != nil:
		go t.callback() // the caller may hold a lock that the callback needs
	default:
		t.send()
	}
	return wasActive
}

func (t *timer) arm(deadline time.Time) {
	f := t.clock
	f.armings++
	t.deadline, t.arming = deadline, f.armings
	heap.Push(&f.pending, t)
	if f.armed != nil {
		close(f.armed)
		f.armed = nil
	}
}

// disarm reports whether the timer was active. As in package time, one that has
// fired is active until its value is received.
func (t *timer) disarm() bool {
	pending := t.position > 0
	if pending {
		heap.Remove(&t.clock.pending, t.position-1)
	}
	select {
	case <-t.c:
		return true
	default:
		return pending
	}
}

func (t *timer) send() {
	f := t.clock
	next := f.now
	select {
	case t.c <- f.now:
	default:
		// Nobody has read the last tick. Skip the ticks that would be dropped, because
		// a long step can have billions of them.
		next = next.Add(f.target.Sub(f.now).Truncate(t.period))
	}
	if t.period > 0 {
		t.arm(next.Add(t.period))
	}
}

type ticker struct{ *timer }

func (t ticker) Stop() { t.timer.Stop() }

// timerHeap is a heap.Interface with the earliest timer first.
type timerHeap []*timer

func (h *timerHeap) Len() int { return len(*h) }

func (h *timerHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return cmp.Or(a.deadline.Compare(b.deadline), cmp.Compare(a.arming, b.arming)) < 0
}

func (h *timerHeap) Swap(i, j int) {
	timers := *h
	timers[i], timers[j] = timers[j], timers[i]
	timers[i].position, timers[j].position = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	if t, ok := x.(*timer); ok {
		*h = append(*h, t)
		t.position = len(*h)
	}
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.position = nil, 0
	*h = (*h)[:last]
	return t
}
