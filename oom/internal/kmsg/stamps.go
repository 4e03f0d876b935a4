package kmsg

import (
	"sync/atomic"
	"time"
)

// lateness is how long we expect a record to take from its stamp to our read.
const lateness = 500 * time.Millisecond

// A stampClock turns the stamps of records into wall times.
//
// The kernel stamps records with the scheduler's clock, which no program can read.
// It drifts from every other clock, by minutes over a long uptime. So we count back
// from the present, and correct the difference whenever a record proves it wrong.
type stampClock struct {
	uptime   func() time.Duration // the closest clock that we can read
	openedAt time.Duration        // on that clock
	live     bool                 // the backlog has been read
	drift    atomic.Int64         // what to add to a stamp to get that clock's time
}

// Time returns the wall time of a record's stamp.
func (c *stampClock) Time(sinceBoot time.Duration) time.Time {
	age := c.uptime() - sinceBoot - time.Duration(c.drift.Load())
	return time.Now().Round(0).Add(-age)
}

// sawNew takes a record that was just read, and was not in the log at the uptime
// absentAt.
func (c *stampClock) sawNew(stamp, absentAt time.Duration) {
	now := c.uptime()
	if at := stamp + time.Duration(c.drift.Load()); at > now || at < absentAt-lateness {
		c.drift.Store(int64(now - stamp))
	}
}

// saw takes a record that may be of any age, but cannot come from the future. In the
// backlog such a record is dated to the opening of the log, so that it stays history.
func (c *stampClock) saw(stamp time.Duration) {
	latest := c.uptime()
	if stamp+time.Duration(c.drift.Load()) <= latest {
		return
	}
	if !c.live {
		latest = c.openedAt
	}
	c.drift.Store(int64(latest - stamp))
}
