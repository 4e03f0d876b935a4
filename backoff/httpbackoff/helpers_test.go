package httpbackoff_test

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

const (
	server = "https://cluster.example:6443"
	pods   = server + "/api/v1/pods"
	lease  = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b"
)

var exact = backoff.Policy{Initial: time.Second, Max: time.Minute, Jitter: backoff.NoJitter}

func TestMain(m *testing.M) { testkit.Main(m) }

func newHosts(t *testing.T, opts httpbackoff.Options) *httpbackoff.Hosts {
	t.Helper()
	hosts, err := httpbackoff.New(opts)
	testkit.Check(t, err)
	return hosts
}

func exactHosts(t *testing.T) *httpbackoff.Hosts {
	t.Helper()
	return newHosts(t, httpbackoff.Options{Policy: exact})
}

func frozenHosts(t *testing.T) (*httpbackoff.Hosts, *clocktest.Fake) {
	t.Helper()
	clk := clocktest.NewFake(time.Now())
	return newHosts(t, httpbackoff.Options{Policy: exact, Clock: clk}), clk
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func replying(code int, retryAfter ...string) roundTripper {
	return replyingWith(code, http.Header{"Retry-After": retryAfter})
}

func replyingWith(code int, header http.Header) roundTripper {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: code, Header: header, Body: http.NoBody}, nil
	}
}

func taking(d time.Duration, reply roundTripper) roundTripper {
	return func(r *http.Request) (*http.Response, error) {
		select {
		case <-time.After(d):
			return reply(r)
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
}

func call(ctx context.Context, client *http.Client, method, url string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// send makes one request through hosts, and returns how long it was held back.
func send(ctx context.Context, hosts *httpbackoff.Hosts, url string, reply roundTripper) time.Duration {
	return sendMethod(ctx, hosts, http.MethodGet, url, reply)
}

func sendMethod(ctx context.Context, hosts *httpbackoff.Hosts, method, url string, reply roundTripper) time.Duration {
	began, waited := time.Now(), time.Duration(-1)
	_, _ = call(ctx, &http.Client{Transport: hosts.Wrap(roundTripper(func(r *http.Request) (*http.Response, error) {
		waited = time.Since(began)
		return reply(r)
	}))}, method, url)
	return waited
}

// together makes that many calls at once, and returns their results in order.
func together(calls int, wait func() time.Duration) []time.Duration {
	results := make([]time.Duration, calls)
	var callers sync.WaitGroup
	for i := range results {
		callers.Go(func() { results[i] = wait() })
	}
	callers.Wait()
	slices.Sort(results)
	return results
}

func parse(raw string) *url.URL {
	u, err := url.Parse(raw)
	if err != nil {
		panic(err)
	}
	return u
}

func expectDelay(t *testing.T, hosts *httpbackoff.Hosts, url string, want time.Duration) {
	t.Helper()
	if got := hosts.CalculateBackoffWithContext(t.Context(), parse(url)); got != want {
		t.Errorf("%s must wait %v, want %v", url, got, want)
	}
}
