package testkit

import (
	"time"

	"github.com/nodekit/nodekit/clock/clocktest"
)

// A CountingClock counts the calls of Since. It is for one goroutine.
type CountingClock struct {
	*clocktest.Fake
	Readings int
}

// Since is that of the Fake, and counts as one reading.
func (c *CountingClock) Since(t time.Time) time.Duration {
	c.Readings++
	return c.Fake.Since(t)
}
