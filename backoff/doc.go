// Package backoff gives each failing key a delay that grows exponentially.
//
// A [Policy] is the rule alone. A [Backoff] applies it to keys of any comparable
// type, for a loop that polls ([Backoff.Remaining], [Backoff.Next]), one that
// blocks ([Backoff.Retry]) or a work queue ([Backoff.RateLimiter]). Package
// httpbackoff applies it to HTTP requests.
//
// # Guarantees
//
//   - A key is free exactly when its delay ends. Asking changes nothing.
//   - A key starts over after strictly more than ResetAfter without a failure.
//     Only a key whose last failure came through a RateLimiter does not: it is
//     kept until it is forgotten.
//   - No delay exceeds Max, and jitter still spreads the delays that reach it.
//   - Nothing overflows, at any count or duration.
//   - Keys expire by themselves. There is no goroutine, timer or GC method:
//     later calls, for any key, give the memory back a little at a time. No call
//     locks more than one 256th of the keys at once.
//   - At MaxKeys, a new key takes the place of the one that would expire first,
//     which is found without a search of the keys.
//   - Every method is safe for concurrent use, and a call for a key that is
//     known allocates nothing unless it has to wait.
//   - The package links neither client-go nor Prometheus.
package backoff
