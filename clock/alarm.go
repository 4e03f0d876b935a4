package clock

import (
	"sync"
	"time"
)

// An Alarm is a timer that is set by deadline. It is safe for concurrent use.
type Alarm struct {
	clock Clock
	c     chan time.Time

	mu      sync.Mutex
	setting uint64 // tells the current deadline's timer from those it replaced
	disarm  func()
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
	setting := a.clear()
	disarm := at(a.clock, deadline, func() { a.ring(setting, deadline) })

	a.mu.Lock()
	current := a.setting == setting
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

func (a *Alarm) clear() (setting uint64) {
	a.mu.Lock()
	a.setting++
	setting, disarm := a.setting, a.disarm
	a.disarm = nil
	select {
	case <-a.c:
	default:
	}
	a.mu.Unlock()

	if disarm != nil {
		disarm()
	}
	return setting
}

func (a *Alarm) ring(setting uint64, deadline time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.setting == setting {
		a.setting++
		a.c <- deadline // clear emptied the buffer for this setting
	}
}
