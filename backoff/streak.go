package backoff

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/nodekit/nodekit/internal/expiring"
)

// A streak is a key's failures in a row; the zero streak is a healthy key. It keeps
// the random draw for its jitter and not the delay, so that it fits in two words.
// Its methods take a complete policy.
type streak struct {
	failedAt expiring.Instant
	failures int32
	draw     uint16
	source   source
}

// A source is the method that recorded a streak's last failure. It decides for how
// long the streak is kept.
type source uint8

const (
	fromNext      source = iota
	fromNextSince        // kept for longer, because events may be reported late
	fromWhen             // kept until it is reset; it has no failedAt, because its queue does the waiting
)

// grown is s after one more failure.
func (s streak) grown(from source, now expiring.Instant) streak {
	if s.failures == 0 {
		s.draw = uint16(rand.Uint32())
	}
	return streak{failedAt: now, failures: min(s.failures, math.MaxInt32-1) + 1, draw: nextDraw(s.draw), source: from}
}

// nextDraw is a linear congruential generator that visits every value. It spares all
// failures but the first a call of package rand, which would be a tenth of their cost.
func nextDraw(draw uint16) uint16 { return draw*25173 + 13849 }

// at returns s if it still counts for an event of that age, or else the zero streak.
func (s streak) at(p *Policy, now expiring.Instant, age time.Duration) streak {
	if s.source != fromWhen && (now > s.expiry(p) || expiring.Add(now-s.failedAt, -age) > p.ResetAfter) {
		return streak{}
	}
	return s
}

// afterAttempt is s after the failure of an attempt that began when the key had the
// streak before. If another attempt has failed meanwhile, the two were in flight
// together and count as one failure: the same delay starts again.
func (s streak) afterAttempt(p *Policy, now expiring.Instant, before streak) streak {
	s = s.at(p, now, 0)
	if s.failures == 0 || s.failures == before.failures && s.draw == before.draw {
		return s.grown(fromNext, now)
	}
	s.failedAt, s.source = now, fromNext
	return s
}

// expiry is the last instant at which s can matter.
func (s streak) expiry(p *Policy) expiring.Instant {
	switch s.source {
	case fromWhen:
		return expiring.Never
	case fromNextSince:
		// An event may come ResetAfter after the failure and be waited out for Max.
		// Its caller may then be ResetAfter late again.
		return expiring.Add(expiring.Add(expiring.Add(s.failedAt, p.ResetAfter), p.Max), p.ResetAfter)
	default:
		return expiring.Add(s.failedAt, p.ResetAfter)
	}
}

func (s streak) delay(p *Policy) time.Duration {
	if s.failures == 0 || p.Disabled {
		return 0
	}
	return p.withJitter(p.withoutJitter(int(s.failures)), float64(s.draw)/(math.MaxUint16+1))
}

// remaining returns how much of the delay is left, counted from the last failure.
func (s streak) remaining(p *Policy, now expiring.Instant) time.Duration {
	if s.source == fromWhen {
		return 0
	}
	return s.remainingAfter(p, now-s.failedAt)
}

// remainingAfter is at most the delay, also if the clock was set back and made elapsed negative.
func (s streak) remainingAfter(p *Policy, elapsed time.Duration) time.Duration {
	return max(s.delay(p)-max(elapsed, 0), 0)
}
