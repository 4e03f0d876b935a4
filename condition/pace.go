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
)

// A bucket is a token bucket that starts full. Unlike a rate.Limiter, it tells
// the exact time of the next token without reserving it.
type bucket struct{ fullAt time.Time }

func (b *bucket) readyAt(r rate) time.Time {
	return b.fullAt.Add(-time.Duration(r.burst-1) * r.interval)
}

// take takes a token. A write that did not wait for one leaves no debt.
func (b *bucket) take(r rate, now time.Time) {
	empty := now.Add(time.Duration(r.burst) * r.interval)
	b.fullAt = earlier(later(b.fullAt, now).Add(r.interval), empty)
}

const (
	promptRepairs = 4
	truce         = 30 * time.Second // the least time for which a repair must hold to end a fight
)

var fightBackoff = backoff.Policy{Initial: time.Second, Max: time.Minute}

// A fight is a run of changes that another writer has made to one type.
type fight struct {
	rounds   int
	repairAt time.Time
	endsAt   time.Time
}

// lose records that our value was overwritten.
func (f *fight) lose(now time.Time) {
	if !now.Before(f.endsAt) {
		f.rounds = 0
	}
	f.rounds++
	delay := fightBackoff.Delay(f.rounds - promptRepairs)
	f.repairAt = now.Add(delay)
	f.endsAt = f.repairAt.Add(truce + 2*delay) // the other side may be backing off too
}

func (f *fight) raging(now time.Time) bool { return f.rounds > promptRepairs && now.Before(f.endsAt) }
