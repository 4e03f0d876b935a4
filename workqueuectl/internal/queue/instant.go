package queue

import (
	"math"
	"time"
)

// An Instant is a time, in nanoseconds since the queue was made. It is a third
// of the size of a time.Time, and half the cost to read from the system.
type Instant int64

// Never is later than any Instant that Add returns.
const Never = Instant(math.MaxInt64)

// Untimed stands for the present when the caller has not read the clock. If a
// rule then needs the time, the queue asks Config.Now for it.
const Untimed = Never

// Add returns t + d for d >= 0. A sum that would overflow is just before Never.
func (t Instant) Add(d time.Duration) Instant {
	if sum := t + Instant(d); t <= sum && sum < Never {
		return sum
	}
	return Never - 1
}

// Since returns how long after start t is. It returns zero if start is Untimed or
// later than t, which happens because callers read the clock before they lock.
func (t Instant) Since(start Instant) time.Duration { return time.Duration(max(t, start) - start) }
