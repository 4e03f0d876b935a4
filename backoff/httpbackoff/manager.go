package httpbackoff

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/expiring"
)

// unknownMethod stands for the method, which client-go does not tell its BackoffManager.
const unknownMethod = http.MethodGet

// UpdateBackoffWithContext records the outcome of a request. It is told neither when
// the request began, nor its method, nor the reply's headers. So each failure raises
// the delay, all methods are alike, and Retry-After is left to client-go.
// [Hosts.Wrap] has none of these limits.
func (h *Hosts) UpdateBackoffWithContext(ctx context.Context, u *url.URL, err error, code int) {
	unanswered := err != nil && code == 0
	failed := unanswered || isFailure(code)
	if !failed && h.records.Vacant() || h.exempts(ctx, u) || unanswered && endedByCaller(ctx, err) {
		return
	}
	if failed {
		h.fail(unknownMethod, u, unknownStart, failure{code: code})
	} else {
		h.succeed(unknownMethod, u)
	}
}

// CalculateBackoffWithContext returns how long a request for u must still wait.
func (h *Hosts) CalculateBackoffWithContext(ctx context.Context, u *url.URL) time.Duration {
	if left := h.remaining(unknownMethod, u); left > 0 && !h.exempts(ctx, u) {
		return left
	}
	return 0
}

// SleepWithContext waits for d or until ctx ends. Sleepers that wake together are
// let out gradually, as the requests in [Hosts.Wrap] are.
func (h *Hosts) SleepWithContext(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	place := h.sleeping.join(key{}, h.records.Now())
	defer h.sleeping.leave(key{})
	// If ctx ends there is nothing to report: the request fails on the same context.
	if clock.Sleep(ctx, h.opts.Clock, d) != nil || place.takeTurn(ctx) != nil {
		return
	}
	defer place.endTurn()
	if h.records.Wait(ctx, key{}, func(expiring.Instant) expiring.Instant { return place.earliestDeparture() }) == nil {
		place.depart(h.records.Now(), false)
	}
}

func (h *Hosts) exempts(ctx context.Context, u *url.URL) bool {
	return h.ignores(u) || h.opts.Exempt != nil && h.opts.Exempt((&http.Request{URL: u}).WithContext(ctx))
}
