package expiring

import (
	"math"
	"time"
)

// An Instant is the time since a Map was made. Reading one costs half as much as
// reading a time.Time, and storing one a third.
type Instant = time.Duration

// Never is the last Instant.
const Never = Instant(math.MaxInt64)

// Add returns a + b, or the nearest value that does not overflow.
func Add(a, b time.Duration) time.Duration {
	switch sum := a + b; {
	case b > 0 && sum < a:
		return Never
	case b < 0 && sum > a:
		return -Never
	default:
		return sum
	}
}
