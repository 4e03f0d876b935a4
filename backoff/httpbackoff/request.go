package httpbackoff

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A key is a host and port. The usual ports are left out of the name, since
// adding one to a URL that lacks it would allocate.
type key struct {
	name    string
	port443 bool
}

func (h *Hosts) keyOf(u *url.URL) key {
	if h.opts.Key != nil {
		return key{name: h.opts.Key(u)}
	}
	name := strings.ToLower(u.Host)
	if hasPort := !strings.HasSuffix(name, "]") && strings.Contains(name, ":"); !hasPort {
		return key{name, u.Scheme == "https" || u.Scheme == "wss"}
	}
	if name, ok := strings.CutSuffix(name, ":443"); ok {
		return key{name, true}
	}
	return key{name: strings.TrimSuffix(name, ":80")}
}

// leaseGroup holds only Leases and their candidates. A gateway may put a prefix
// before it.
const leaseGroup = "/apis/coordination.k8s.io/"

func (h *Hosts) ignores(u *url.URL) bool {
	return u == nil || h.opts.Policy.Disabled || strings.Contains(u.Path, leaseGroup)
}

func isFailure(code int) bool {
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// endedByCaller also reads the deadline, because http.Client's Timeout can end a
// request a moment before it ends the context.
func endedByCaller(ctx context.Context, err error) bool {
	deadline, hasDeadline := ctx.Deadline()
	return ctx.Err() != nil || errors.Is(err, context.Canceled) || hasDeadline && time.Until(deadline) <= 0
}

const maxRetryAfter = 5 * time.Minute

// retryAfter returns the wait that a reply asks for. A malformed header asks for none.
func (h *Hosts) retryAfter(header http.Header) time.Duration {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(date.Sub(h.opts.Clock.Now()), maxRetryAfter)
	}
	return 0
}
