package backoff_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/internal/bench"
)

// BenchmarkHTTPBackoff times what client-go does around one request, to one of 1,000 hosts.
func BenchmarkHTTPBackoff(b *testing.B) {
	urls := podURLs(1001)
	otherHost, urls := urls[0], urls[1:]
	for _, state := range []struct {
		name    string
		code    int
		prepare func(fail func(*url.URL))
	}{
		{"healthy", http.StatusOK, func(func(*url.URL)) {}},
		{"another-host-fails", http.StatusOK, func(fail func(*url.URL)) { fail(otherHost) }},
		{"another-resource-fails", http.StatusOK, func(fail func(*url.URL)) {
			for _, u := range urls {
				fail(&url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/api/v1/secrets"})
			}
		}},
		{"failing", http.StatusBadGateway, func(func(*url.URL)) {}},
	} {
		requests := func(manager rest.BackoffManagerWithContext) func(*testing.B) {
			return func(b *testing.B) {
				b.Helper()
				ctx := b.Context()
				state.prepare(func(u *url.URL) { manager.UpdateBackoffWithContext(ctx, u, nil, http.StatusInternalServerError) })
				for i := 0; b.Loop(); i++ {
					u := urls[i%len(urls)]
					manager.CalculateBackoffWithContext(ctx, u)
					manager.UpdateBackoffWithContext(ctx, u, nil, state.code)
				}
			}
		}
		b.Run("Bookkeeping/"+state.name, func(b *testing.B) {
			bench.Impl(b, "nodekit", 1, requests(newHosts(b)))
			bench.Impl(b, "client-go", 1, requests(&rest.URLBackoff{Backoff: flowcontrol.NewBackOff(policy.Initial, policy.Max)}))
		})
	}
	b.Run("Wrap", func(b *testing.B) {
		transport := newHosts(b).Wrap(instantReply{&http.Response{StatusCode: http.StatusOK, Body: http.NoBody}})
		request := (&http.Request{URL: podURLs(1)[0]}).WithContext(b.Context())
		for b.Loop() {
			response, err := transport.RoundTrip(request)
			if err != nil {
				b.Fatal(err)
			}
			response.Body.Close()
		}
	})
}

type instantReply struct{ *http.Response }

func (r instantReply) RoundTrip(*http.Request) (*http.Response, error) { return r.Response, nil }

func newHosts(b *testing.B) *httpbackoff.Hosts {
	b.Helper()
	hosts, err := httpbackoff.New(httpbackoff.Options{Policy: policy})
	if err != nil {
		b.Fatal(err)
	}
	return hosts
}

func podURLs(hosts int) []*url.URL {
	urls := make([]*url.URL, hosts)
	for i := range urls {
		urls[i] = &url.URL{
			Scheme: "https", Host: fmt.Sprintf("api-%d.example.com:6443", i),
			Path: "/api/v1/namespaces/default/pods/web-7d9f8c6b5-x2x4q", RawQuery: "timeout=30s",
		}
	}
	return urls
}
