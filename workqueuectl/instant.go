package workqueuectl

import (
	"math"
	"time"
)

// An instant is a time, counted from the controller's creation. It is a third
// of the size of a time.Time, and half the cost to read from the system.
type instant int64

// never is later than any instant that add returns.
const never = instant(math.MaxInt64)

// untimed stands for the present where reading the clock is not worth its cost.
// Nothing is ever after it, so it measures no time.
const untimed = never

// add returns t + d for d >= 0. It saturates.
func (t instant) add(d time.Duration) instant {
	if sum := t + instant(d); t <= sum && sum < never {
		return sum
	}
	return never - 1
}

// since returns how long after start t is. It is not negative, though instants
// are read outside the lock and so arrive out of order.
func (t instant) since(start instant) time.Duration { return time.Duration(max(t, start) - start) }

func (c *Controller[K]) now() instant { return instant(c.opts.Clock.Since(c.epoch)) }

// stamp is now for a step in a key's life. Reading the system's clock would be a
// third of a key's cost, so it is left out unless metrics need it. Any other clock
// is read: it may jump, and then audit could not tell how old a run is.
func (c *Controller[K]) stamp() instant {
	if c.timed {
		return c.now()
	}
	return untimed
}

func (c *Controller[K]) timeOf(t instant) time.Time { return c.epoch.Add(time.Duration(t)) }
