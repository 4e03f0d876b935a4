package backoff

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/expiring"
)

// Options configure a [Backoff].
type Options struct {
	// Policy gives the delays. Default: see [Policy].
	Policy Policy
	// Clock tells the time. Default: the real one.
	Clock clock.Clock
	// MaxKeys is a hard bound on the number of keys. Default: no bound.
	MaxKeys int
}

// A Backoff keeps a delay for each key that has failed. Make one with [New].
type Backoff[K comparable] struct {
	policy  Policy // complete
	clock   clock.Clock
	streaks *expiring.Map[K, streak] // all that changes; it has its own locks
}

// New returns a Backoff in which every key is healthy.
func New[K comparable](opts Options) (*Backoff[K], error) {
	if err := opts.Policy.Validate(); err != nil {
		return nil, fmt.Errorf("backoff: %w", err)
	}
	if opts.MaxKeys < 0 {
		return nil, fmt.Errorf("backoff: MaxKeys is %d: it must not be negative", opts.MaxKeys)
	}
	b := &Backoff[K]{policy: opts.Policy.complete(), clock: cmp.Or[clock.Clock](opts.Clock, clock.Real{})}
	b.streaks = expiring.New[K](expiring.Options[streak]{
		Clock:    b.clock,
		Expiry:   func(s streak) expiring.Instant { return s.expiry(&b.policy) },
		Lifetime: b.policy.ResetAfter,
		MaxKeys:  opts.MaxKeys,
	})
	return b, nil
}

// Next records a failure of key and returns its new delay.
func (b *Backoff[K]) Next(key K) time.Duration {
	return b.fail(key, fromNext, b.streaks.Now(), 0).delay(&b.policy)
}

// NextSince is [Backoff.Next] for a failure that an outside event shows, such as
// a container's exit: key starts over if the event, and not this call, came more
// than ResetAfter after its last failure.
//
// Since such an event may be reported late, key is kept for twice ResetAfter
// plus Max.
func (b *Backoff[K]) NextSince(key K, event time.Time) time.Duration {
	now, age := b.streaks.NowAndAge(event)
	return b.fail(key, fromNextSince, now, age).delay(&b.policy)
}

// Delay returns the delay that key's last failure gave it, whether or not that
// has passed. It is 0 for a key that is healthy, was reset or has expired.
func (b *Backoff[K]) Delay(key K) time.Duration {
	return b.current(key).delay(&b.policy)
}

// Remaining returns how much of key's delay is left. At 0, key is free.
func (b *Backoff[K]) Remaining(key K) time.Duration {
	s, failed := b.streaks.Get(key)
	if !failed {
		return 0
	}
	return s.remaining(&b.policy, b.streaks.Now())
}

// RemainingSince is [Backoff.Remaining] with the delay counted from event. It is
// 0 if event came more than ResetAfter after key's last failure, and never more
// than the delay, even for an event that seems to lie in the future. Use it with
// [Backoff.NextSince].
func (b *Backoff[K]) RemainingSince(key K, event time.Time) time.Duration {
	s, failed := b.streaks.Get(key)
	if !failed {
		return 0
	}
	now, age := b.streaks.NowAndAge(event)
	return s.at(&b.policy, now, age).remainingAfter(&b.policy, age)
}

// Reset makes key healthy, and ends any [Backoff.Wait] for it.
func (b *Backoff[K]) Reset(key K) { b.streaks.Delete(key, nil) }

// Len returns the number of keys that have failed and were not reset or have not
// expired. It may visit every key.
func (b *Backoff[K]) Len() int { return b.streaks.Len() }

// fail records a failure that an event of that age shows.
func (b *Backoff[K]) fail(key K, from source, now expiring.Instant, age time.Duration) streak {
	return b.streaks.Update(key, func(s streak) streak { return s.at(&b.policy, now, age).grown(from, now) })
}

// current returns key's streak, or the zero streak if it has expired.
func (b *Backoff[K]) current(key K) streak {
	if s, failed := b.streaks.Get(key); failed && b.streaks.Now() <= s.expiry(&b.policy) {
		return s
	}
	return streak{}
}
