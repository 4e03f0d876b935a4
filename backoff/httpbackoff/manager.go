package httpbackoff

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/expiring"
)

// UpdateBackoffWithContext records the outcome of a request. It cannot tell when
// the request began and sees no headers, so each failure raises the delay and
// Retry-After is left to client-go. [Hosts.Wrap] has neither limit.
func (h *Hosts) UpdateBackoffWithContext(ctx context.Context, u *url.URL, err error, code int) {
	unanswered := err != nil && code == 0
	switch failed := unanswered || isFailure(code); {
	case !failed && h.failing.Vacant(), h.exempts(ctx, u), unanswered && endedByCaller(ctx, err):
	case failed:
		h.fail(u, unknownStart, 0)
	default:
		h.succeed(u)
	}
}

// CalculateBackoffWithContext returns how long a request for u must still wait.
func (h *Hosts) CalculateBackoffWithContext(ctx context.Context, u *url.URL) time.Duration {
	if left := h.remaining(u); left > 0 && !h.exempts(ctx, u) {
		return left
	}
	return 0
}

// SleepWithContext waits for d or until ctx ends. If others sleep too it waits a
// little longer, so that they do not all leave at once.
func (h *Hosts) SleepWithContext(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	if h.sleepers.Add(1) > 1 {
		d = expiring.Add(d, stagger(d))
	}
	defer h.sleepers.Add(-1)
	_ = clock.Sleep(ctx, h.opts.Clock, d) // the request fails on the same context
}

func (h *Hosts) exempts(ctx context.Context, u *url.URL) bool {
	return h.ignores(u) || h.opts.Exempt != nil && h.opts.Exempt((&http.Request{URL: u}).WithContext(ctx))
}
