package backoff

import "time"

// A RateLimiter is a [Backoff] as a workqueue.TypedRateLimiter of client-go.
// Unlike client-go's own, it forgets a key that is quiet for ResetAfter.
type RateLimiter[K comparable] struct{ backoff *Backoff[K] }

// RateLimiter returns a view of b for a work queue.
func (b *Backoff[K]) RateLimiter() RateLimiter[K] { return RateLimiter[K]{b} }

// When is [Backoff.Next].
func (r RateLimiter[K]) When(key K) time.Duration { return r.backoff.Next(key) }

// Forget is [Backoff.Reset].
func (r RateLimiter[K]) Forget(key K) { r.backoff.Reset(key) }

// NumRequeues returns the number of key's failures in a row.
func (r RateLimiter[K]) NumRequeues(key K) int { return int(r.backoff.current(key).failures) }
