package httpbackoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Wrap returns a transport that holds a request while a delay applies to it, and then
// calls next, once. A nil next is http.DefaultTransport. Pass the method itself to
// rest.Config.Wrap. The wait counts towards the request's timeout.
func (h *Hosts) Wrap(next http.RoundTripper) http.RoundTripper {
	return &transport{h, cmp.Or(next, http.DefaultTransport)}
}

type transport struct {
	hosts *Hosts
	next  http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	h, ctx, method, u := t.hosts, request.Context(), cmp.Or(request.Method, http.MethodGet), request.URL
	if h.ignores(u) || h.opts.Exempt != nil && h.opts.Exempt(request) {
		return t.next.RoundTrip(request)
	}
	if err := h.wait(ctx, method, u); err != nil {
		if request.Body != nil {
			request.Body.Close() // a RoundTripper must, whatever happens
		}
		return nil, waitError{u.Host, err}
	}

	lastSerial := h.serial.Load()
	response, err := t.next.RoundTrip(request)
	switch {
	case err != nil:
		if !endedByCaller(ctx, err) {
			h.fail(method, u, lastSerial, failure{})
		}
	case isFailure(response.StatusCode):
		h.fail(method, u, lastSerial, failure{response.StatusCode, response.Header})
	default:
		h.succeed(method, u)
	}
	return response, err
}

// WrappedRoundTripper lets client-go find the TLS settings and dialer beneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

// CloseIdleConnections is for http.Client's method of that name.
func (t *transport) CloseIdleConnections() { utilnet.CloseIdleConnectionsFor(t.next) }

// A waitError is the end of a context during a wait. It is a type of its own
// because url.Error does not unwrap when it is asked about a timeout.
type waitError struct {
	host  string
	cause error
}

func (e waitError) Error() string {
	return fmt.Sprintf("backing off after failures of %s: %v", e.host, e.cause)
}

func (e waitError) Unwrap() error { return e.cause }
func (e waitError) Timeout() bool { return errors.Is(e.cause, context.DeadlineExceeded) }
