package backoff

import "time"

// A RateLimiter is a [Backoff] as a workqueue.TypedRateLimiter of client-go. Like
// client-go's own, it remembers a key until Forget, however long the key waits in
// the queue. Only MaxKeys can end that sooner.
type RateLimiter[K comparable] struct{ backoff *Backoff[K] }

// RateLimiter returns a view of b for a work queue.
func (b *Backoff[K]) RateLimiter() RateLimiter[K] { return RateLimiter[K]{b} }

// When records a failure of key and returns its new delay. The queue does the
// waiting, so for [Backoff.Remaining] and [Backoff.Wait] the key is free.
func (r RateLimiter[K]) When(key K) time.Duration {
	b, needsClock := r.backoff, false
	s := b.streaks.Update(key, func(s streak) streak {
		// Only a streak that Next or NextSince left can have expired. Not to read the
		// clock for the others halves the cost of this call.
		if needsClock = s.failures > 0 && s.source != fromWhen; needsClock {
			return s
		}
		return s.grown(fromWhen, 0)
	})
	if needsClock {
		s = b.fail(key, fromWhen, b.streaks.Now(), 0)
	}
	return s.delay(&b.policy)
}

// Forget is [Backoff.Reset].
func (r RateLimiter[K]) Forget(key K) { r.backoff.Reset(key) }

// NumRequeues returns the number of key's failures in a row.
func (r RateLimiter[K]) NumRequeues(key K) int { return int(r.backoff.current(key).failures) }
