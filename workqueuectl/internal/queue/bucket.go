package queue

import (
	"math"
	"time"
)

// A Rate is a steady number of runs a second, and how many may start at once
// after a pause. Both are positive. A billion a second or more is no limit.
type Rate struct {
	PerSecond float64
	Burst     int
}

// A bucket is a token bucket. Unlike that of golang.org/x/time/rate, it can take
// back a token that was used. The zero bucket always has a token.
type bucket struct {
	interval Instant // the time to earn one token
	slack    Instant // the time to earn all tokens of a full bucket but one
	tokenAt  Instant // from then on it has a token
}

// longestRefill bounds a bucket's times at 36 years, so that no sum overflows.
const longestRefill = 1 << 60

// newBucket returns a full bucket.
func newBucket(rate Rate) bucket {
	nanoseconds := float64(time.Second) / rate.PerSecond
	if nanoseconds <= 1 {
		return bucket{}
	}
	interval := Instant(math.Ceil(min(nanoseconds, longestRefill)))
	slack := min(Instant(rate.Burst-1), longestRefill/interval) * interval
	return bucket{interval: interval, slack: slack, tokenAt: -slack}
}

func (b *bucket) limits() bool { return b.interval > 0 }

func (b *bucket) hasToken(now Instant) bool { return b.tokenAt <= now }

// grantable returns how many of the wanted tokens the bucket has.
func (b *bucket) grantable(wanted int, now Instant) int {
	switch {
	case !b.limits():
		return wanted
	case !b.hasToken(now):
		return 0
	}
	return int(min(Instant(wanted), min(now-b.tokenAt, b.slack)/b.interval+1))
}

// take uses a token. The bucket must have one.
func (b *bucket) take(now Instant) { b.tokenAt = max(b.tokenAt, now-b.slack) + b.interval }

func (b *bucket) giveBack() { b.tokenAt -= b.interval }
