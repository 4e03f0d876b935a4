package condition

import (
	"time"

	"github.com/nodekit/nodekit/backoff"
)

// never is later than any deadline, as atOnce is earlier.
var never, atOnce = time.Unix(1<<60, 0), time.Time{}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// A rate allows a burst of writes, and then one at each interval.
type rate struct {
	burst    int
	interval time.Duration
}

var (
	typeRate  = rate{burst: 3, interval: 5 * time.Second}
	totalRate = rate{burst: 5, interval: time.Second}
	// routineRate is totalRate for heartbeats and changes of text. They leave two
	// tokens in the bucket, so that a change of status finds one.
	routineRate = rate{burst: totalRate.burst - 2, interval: totalRate.interval}
)

// A bucket is a token bucket that starts full. Unlike a rate.Limiter, it tells
// the exact time of the next token without reserving it.
type bucket struct{ fullAt time.Time }

func (b *bucket) readyAt(r rate) time.Time {
	return b.fullAt.Add(-time.Duration(r.burst-1) * r.interval)
}

// take takes a token if there is one. A write that skipped the limit leaves no debt.
func (b *bucket) take(r rate, now time.Time) {
	empty := now.Add(time.Duration(r.burst) * r.interval)
	b.fullAt = later(b.fullAt, earlier(later(b.fullAt, now).Add(r.interval), empty))
}

// borrow takes a token even if there is none. Later writes wait until it is repaid.
func (b *bucket) borrow(r rate, now time.Time) {
	b.take(rate{burst: 2 * r.burst, interval: r.interval}, now)
}

// A typePace limits the writes that one type causes. A change of status waits only
// for earlier changes of status. A change of text waits for both kinds, so together
// they keep to typeRate in the long run.
type typePace struct{ status, all bucket }

func (p *typePace) statusReadyAt() time.Time { return p.status.readyAt(typeRate) }

func (p *typePace) textReadyAt() time.Time { return p.all.readyAt(typeRate) }

func (p *typePace) takeForText(now time.Time) { p.all.take(typeRate, now) }

func (p *typePace) takeForStatus(now time.Time) {
	if now.Before(p.statusReadyAt()) {
		p.all.take(typeRate, now) // it rides on a write that something else caused
	} else {
		p.all.borrow(typeRate, now)
	}
	p.status.take(typeRate, now)
}

const (
	promptRepairs = 4
	minQuiet      = 30 * time.Second // the least time for which a repair must hold to end a conflict
)

var conflictBackoff = backoff.Policy{Initial: time.Second, Max: time.Minute}

// A conflict is a run of changes that another writer has made to one type.
type conflict struct {
	overwrites int
	repairAt   time.Time
	endsAt     time.Time
}

func (c *conflict) recordOverwrite(now time.Time) {
	if !now.Before(c.endsAt) {
		c.overwrites = 0
	}
	c.overwrites++
	delay := conflictBackoff.Delay(c.overwrites - promptRepairs)
	c.repairAt = now.Add(delay)
	c.endsAt = c.repairAt.Add(minQuiet + 2*delay) // the other side may be backing off too
}

// active reports whether repairs are being delayed.
func (c *conflict) active(now time.Time) bool {
	return c.overwrites > promptRepairs && now.Before(c.endsAt)
}
