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

// BenchmarkHTTPBackoff times what client-go does around one request.
func BenchmarkHTTPBackoff(b *testing.B) {
	for _, hosts := range []int{1, 1000} {
		urls := podURLs(hosts + 1)
		other, urls := urls[0], urls[1:]
		for _, state := range []struct {
			name            string
			code, otherCode int
		}{
			{"healthy", http.StatusOK, http.StatusOK},
			{"healthy-beside-a-failing-one", http.StatusOK, http.StatusBadGateway},
			{"failing", http.StatusBadGateway, http.StatusOK},
		} {
			requests := func(manager rest.BackoffManagerWithContext) func(*testing.B) {
				return func(b *testing.B) {
					b.Helper()
					manager.UpdateBackoffWithContext(b.Context(), other, nil, state.otherCode)
					for i, ctx := 0, b.Context(); b.Loop(); i++ {
						u := urls[i%len(urls)]
						manager.CalculateBackoffWithContext(ctx, u)
						manager.UpdateBackoffWithContext(ctx, u, nil, state.code)
					}
				}
			}
			b.Run(fmt.Sprintf("Bookkeeping/hosts=%d/%s", hosts, state.name), func(b *testing.B) {
				bench.Impl(b, "nodekit", 1, requests(newHosts(b)))
				bench.Impl(b, "client-go", 1, requests(&rest.URLBackoff{Backoff: flowcontrol.NewBackOff(policy.Initial, policy.Max)}))
			})
		}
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
