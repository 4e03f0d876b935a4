package backoff

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/expiring"
)

// Wait returns once key is free, also if it fails again or is reset meanwhile.
// If ctx ends first, or has ended already, it returns the context's error.
func (b *Backoff[K]) Wait(ctx context.Context, key K) error {
	_, err := b.waitUntilFree(ctx, key)
	return err
}

// waitUntilFree is Wait, and returns the streak with which it found key free.
func (b *Backoff[K]) waitUntilFree(ctx context.Context, key K) (streak, error) {
	s, failed := b.streaks.Get(key)
	if !failed {
		return streak{}, ctx.Err()
	}
	if now := b.streaks.Now(); s.remaining(&b.policy, now) == 0 {
		return s, ctx.Err()
	}
	err := b.streaks.Wait(ctx, key, func(now expiring.Instant) expiring.Instant {
		s, _ = b.streaks.Get(key)
		return expiring.Add(now, s.remaining(&b.policy, now))
	})
	return s, err
}

// Retry calls try whenever key is free, until it succeeds, and then resets key.
// Each failure raises key's delay, but tries of several calls that were in flight
// together count as one. After a failure marked with [RetryAfter] this call also
// waits for that long, whatever becomes of key.
//
// Retry gives up on an error that [IsPermanent], and returns it. It gives up when
// ctx ends, with an error that wraps both the context's and the last failure.
// Neither ending counts against key.
//
// Retry never spins. If the policy is Disabled it pauses between tries for 100 ms,
// or Initial if that is less. If key does not equal itself, as with NaN, this call
// counts its own failures.
func (b *Backoff[K]) Retry(ctx context.Context, key K, try func(context.Context) error) error {
	var failure error
	for tries := 1; ; tries++ {
		before, ended := b.waitUntilFree(ctx, key)
		if ended != nil {
			if failure == nil {
				return ended
			}
			return fmt.Errorf("%w; last failure: %w", ended, failure)
		}
		switch err := try(ctx); {
		case err == nil:
			b.Reset(key)
			return nil
		case IsPermanent(err):
			return err
		case ctx.Err() != nil:
			// An earlier failure says more than that the context has ended.
			if failure == nil || !errors.Is(err, ctx.Err()) {
				failure = err
			}
		default:
			failure = err
			asked, _ := RetryDelay(failure)
			notBefore := b.clock.Now().Add(max(asked, b.ownPause(key, tries)))
			now := b.streaks.Now()
			b.streaks.Update(key, func(s streak) streak { return s.afterAttempt(&b.policy, now, before) })
			_ = clock.SleepUntil(ctx, b.clock, notBefore) // waitUntilFree reports an ended context
		}
	}
}

const pauseWhenDisabled = 100 * time.Millisecond

// ownPause returns what Retry must wait by itself, where key will not hold it back.
func (b *Backoff[K]) ownPause(key K, failures int) time.Duration {
	switch {
	case b.policy.Disabled:
		return min(b.policy.Initial, pauseWhenDisabled)
	case !expiring.Storable(key):
		return b.policy.Delay(failures)
	default:
		return 0
	}
}
