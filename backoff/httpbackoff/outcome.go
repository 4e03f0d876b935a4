package httpbackoff

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A failure is a reply that asks for patience, or the lack of any reply.
type failure struct {
	code   int         // 0 without a reply
	header http.Header // nil without a reply, or if we were not shown it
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

// A scope says which requests a failure delays.
type scope int

const (
	scopeHost  scope = iota // all requests to the host
	scopeAPI                // those to the same API group and version
	scopeRoute              // those that are alike
)

// scope judges a failure of a request by its headers alone, since the body is the
// caller's. If the scope is less than the host, suspicious says that a server which
// is failing as a whole, as when its etcd is down, gives such replies too.
func (f failure) scope(r route) (s scope, suspicious bool) {
	// The API server puts an Audit-Id on every reply. Its handlers answer with a Status
	// object, and its limits on load answer in plain text, as most gateways do.
	fromAPIServer := f.header.Get("Audit-Id") != ""
	isText := strings.HasPrefix(f.header.Get("Content-Type"), "text/")

	switch {
	case f.code == 0:
		return scopeHost, false
	case r.isForwarded():
		return scopeRoute, false
	case f.code == http.StatusTooManyRequests && r.isEviction() && !isText: // by a PodDisruptionBudget
		return scopeRoute, false
	case f.code == http.StatusTooManyRequests && fromAPIServer && !isText: // by one resource's cache, while it fills
		return scopeRoute, true
	case f.code == http.StatusTooManyRequests, f.code == http.StatusBadGateway && !fromAPIServer:
		return scopeHost, false
	case f.code == http.StatusInternalServerError:
		// One broken admission webhook can refuse the writes to any number of resources.
		mayBeWebhook := r.api != "" && r.method != http.MethodGet && !isText
		return scopeRoute, !mayBeWebhook
	case r.extension && (f.code == http.StatusServiceUnavailable || !fromAPIServer):
		return scopeAPI, true
	case fromAPIServer:
		return scopeRoute, true
	default:
		return scopeHost, false
	}
}

const maxRetryAfter = 5 * time.Minute

// retryAfter returns the wait that the reply asks for. A malformed header asks for none.
// A date is compared with the reply's own Date, because the server's clock may differ
// from ours. Only a reply without one needs now.
func (f failure) retryAfter(now func() time.Time) time.Duration {
	value := strings.TrimSpace(f.header.Get("Retry-After"))
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	sent, err := http.ParseTime(f.header.Get("Date"))
	if err != nil {
		sent = now()
	}
	return min(until.Sub(sent), maxRetryAfter)
}
