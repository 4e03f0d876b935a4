package backoff

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/expiring"
)

// Wait returns once key is free, also if it fails again or is reset meanwhile.
// If ctx ends first, or has ended already, it returns the context's error.
func (b *Backoff[K]) Wait(ctx context.Context, key K) error {
	if b.Remaining(key) == 0 {
		return ctx.Err()
	}
	return b.streaks.Wait(ctx, key, func(now expiring.Instant, _ bool) expiring.Instant {
		s, _ := b.streaks.Get(key)
		return expiring.Add(now, s.remaining(&b.policy, now))
	})
}

// Retry calls try whenever key is free, until it succeeds, and then resets key.
// Each failure raises key's delay. After one marked with [RetryAfter] this call
// also waits for that long, whatever becomes of key.
//
// Retry gives up on an error marked [Permanent], and returns it. It gives up when
// ctx ends, with an error that wraps both the context's and the last failure.
// Neither ending counts against key.
func (b *Backoff[K]) Retry(ctx context.Context, key K, try func(context.Context) error) error {
	var failure error
	for b.Wait(ctx, key) == nil {
		switch err := try(ctx); {
		case err == nil:
			b.Reset(key)
			return nil
		case IsPermanent(err):
			return err
		case ctx.Err() != nil:
			if failure == nil || !errors.Is(err, ctx.Err()) { // else the earlier one says more
				failure = err
			}
		default:
			failure = err
			asked, _ := RetryDelay(failure)
			notBefore := b.clock.Now().Add(asked)
			b.Next(key)
			_ = clock.SleepUntil(ctx, b.clock, notBefore) // Wait reports an ended context
		}
	}
	if failure == nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w; last failure: %w", ctx.Err(), failure)
}
