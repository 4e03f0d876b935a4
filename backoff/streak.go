package backoff

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/nodekit/nodekit/internal/expiring"
)

// A streak is a key's failures in a row; the zero streak is a healthy key. It
// keeps the jitter's draw and not the delay, so that it fits in two words.
type streak struct {
	failedAt expiring.Instant
	failures int32
	draw     uint16
	byEvent  bool // the last failure came through NextSince
}

// extended is s after one more failure, caused by an event of that age.
func (s streak) extended(p *Policy, now expiring.Instant, age time.Duration) streak {
	if s.overBefore(p, now, age) {
		s.failures = 0
	}
	return streak{failedAt: now, failures: min(s.failures, math.MaxInt32-1) + 1, draw: uint16(rand.Uint32())}
}

// overBefore reports whether s had ended when an event of that age happened.
func (s streak) overBefore(p *Policy, now expiring.Instant, age time.Duration) bool {
	return now > s.expiry(p) || expiring.Add(now-s.failedAt, -age) > p.ResetAfter
}

// expiry is the last instant at which s can matter. An event may come ResetAfter
// after the failure and be waited out for Max; its caller may then be as late again.
func (s streak) expiry(p *Policy) expiring.Instant {
	expiry := expiring.Add(s.failedAt, p.ResetAfter)
	if s.byEvent {
		return expiring.Add(expiring.Add(expiry, p.Max), p.ResetAfter)
	}
	return expiry
}

func (s streak) delay(p *Policy) time.Duration {
	if s.failures == 0 || p.Disabled {
		return 0
	}
	return p.shorten(p.ceiling(int(s.failures)), float64(s.draw)/(math.MaxUint16+1))
}

// remaining is at most the delay, even if the clock has been set back.
func (s streak) remaining(p *Policy, now expiring.Instant) time.Duration {
	return max(s.delay(p)-max(now-s.failedAt, 0), 0)
}
