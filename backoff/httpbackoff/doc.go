// Package httpbackoff holds back requests that are likely to fail.
//
// [Hosts.Wrap] adds it to an http.Client or, through rest.Config.Wrap, to every
// client of client-go. [Hosts] is also a rest.BackoffManagerWithContext, for a
// single rest.Request.
//
// # What a failure delays
//
// A failure is a 429, a 5xx or a transport error. It raises one of three delays:
//
//   - That of the host and port, if the server is down or overloaded: a transport
//     error, a 429 from a limit on load, or a gateway's 502, 503 or 504.
//   - That of one API group and version, after a 503 or a gateway's 504 from an API
//     that may be aggregated, such as metrics.k8s.io.
//   - That of like requests, after any other failure, such as an eviction that a
//     PodDisruptionBudget refuses or a write that a broken webhook refuses.
//
// Requests are alike if they have the same method, namespace, resource and
// subresource, and are all for a collection or all for one object. Evictions, and
// requests that the API server forwards (log, exec, attach, portforward and proxy),
// must also be for the same object. Outside Kubernetes' APIs, requests are alike if
// they have the same method and path.
//
// When three resources or APIs have failed with no success between, as when etcd is
// down, such failures raise the host's delay too. Refused evictions, forwarded
// requests and writes that a webhook may have refused do not count towards that.
//
// # Guarantees
//
//   - Any other reply clears the delays that apply to its request. A request that
//     its own context ends neither raises nor clears a delay.
//   - Requests that were in flight when a failure was recorded do not raise the
//     delay again.
//   - Retry-After is honoured, up to five minutes, by the requests that the failure
//     delays. A date in it is compared with the reply's Date.
//   - Nothing is retried here. A request waits for an instant, so time that its
//     caller has already waited counts.
//   - The first request that waits leaves exactly when the delay ends, and the others
//     follow in order, 10 a second. While nothing fails that pace grows by about a
//     fifth each second, but not beyond twice the pace at which they arrived. A new
//     request does not wait for them.
//   - Further failures prolong a wait. After the policy's Max, a request waits only
//     for Retry-After and for its turn.
//   - Requests for Leases neither wait nor count, so that a failing API cannot
//     cost a leader its lease.
//   - Responses are untouched: watches and upgraded connections pass intact.
//   - Delays expire by themselves, and at most 100,000 are kept.
//   - Every method is safe for concurrent use.
package httpbackoff
