package clock

import (
	"sync"
	"time"
)

// An Alarm is a timer that is set by deadline. It is safe for concurrent use.
type Alarm struct {
	clock Clock
	c     chan time.Time

	// mu guards the fields below and every send on c. It is never held while the
	// clock is called, because a fake clock may call ring with its own lock held.
	mu         sync.Mutex
	generation uint64 // counts Set, Stop and ring, so that a replaced timer does not ring
	disarm     func() // stops the current timer; nil if there is none
}

// NewAlarm returns an Alarm on c that is not set.
func NewAlarm(c Clock) *Alarm {
	return &Alarm{clock: c, c: make(chan time.Time, 1)}
}

// C delivers the deadline once the clock has reached it. It is the same channel
// for the Alarm's whole life.
func (a *Alarm) C() <-chan time.Time { return a.c }

// Set makes the Alarm ring once, at deadline, or at once if that has passed.
// It replaces an earlier deadline, even one that rang and was not received.
func (a *Alarm) Set(deadline time.Time) {
	generation := a.clear()
	disarm := at(a.clock, deadline, func() { a.ring(generation, deadline) })

	a.mu.Lock()
	current := a.generation == generation
	if current {
		a.disarm = disarm
	}
	a.mu.Unlock()
	if !current {
		disarm()
	}
}

// Stop unsets the Alarm. C delivers nothing until the next Set.
func (a *Alarm) Stop() { a.clear() }

func (a *Alarm) clear() (generation uint64) {
	a.mu.Lock()
	a.generation++
	generation, disarm := a.generation, a.disarm
	a.disarm = nil
	select {
	case <-a.c:
	default:
	}
	a.mu.Unlock()

	if disarm != nil {
		disarm()
	}
	return generation
}

func (a *Alarm) ring(generation uint64, deadline time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.generation == generation {
		a.generation++
		a.c <- deadline // clear emptied the buffer for this generation
	}
}
