// Package httpbackoff holds back requests to a host that is failing.
//
// [Hosts.Wrap] adds it to an http.Client or, through rest.Config.Wrap, to every
// client of client-go. [Hosts] is also a rest.BackoffManagerWithContext, for a
// single rest.Request.
//
// # Guarantees
//
//   - A 429, a 5xx or a transport error raises the host's delay, and any other
//     reply clears it. A request that its own context ends does neither.
//   - Requests that were in flight when a failure was recorded do not raise the
//     delay again.
//   - Retry-After is honoured, in seconds or as a date, up to five minutes.
//   - Nothing is retried here. A request waits for an instant, so time that its
//     caller has already waited counts.
//   - A lone request leaves exactly when the delay ends. Others that wait with it
//     leave at random in the following half of the delay, or second if less.
//   - Further failures prolong a wait, but not past the policy's Max unless the
//     server asks for it.
//   - Requests for Leases neither wait nor count, so that a failing API cannot
//     cost a leader its lease.
//   - Responses are untouched: watches and upgraded connections pass intact.
//   - Hosts expire by themselves, and at most 100,000 failing ones are kept.
//   - Every method is safe for concurrent use.
package httpbackoff
