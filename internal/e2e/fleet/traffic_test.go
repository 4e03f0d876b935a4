package fleet_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// A request is one attempt as its client saw it. The proxy's own log lacks
// those that it refused, and the outcomes.
type request struct {
	client, verb, resource string
	sent, ended            time.Time // ended is zero until there is a status or an err
	status                 int
	err                    error
}

func (r request) waited() time.Duration {
	if r.ended.IsZero() {
		return time.Since(r.sent)
	}
	return r.ended.Sub(r.sent)
}

func verbOf(r *http.Request) string {
	switch query := r.URL.Query(); {
	case query.Has("limit"): // a page of a list, or a probe
		return "list"
	case query.Has("sendInitialEvents"): // a list that goes on as a watch
		return "stream"
	case query.Has("watch"):
		return "watch"
	}
	return strings.ToLower(r.Method)
}

// traffic records what the fleet's clients send through the proxy.
type traffic struct {
	proxy *testbed.Proxy

	mu       sync.Mutex
	requests []request      // in the order sent
	missing  map[string]int // for each client, the watches it should hold less those it does
}

// connect returns the client of one program, which should hold that many
// watches. It has a connection and a rate limit of its own.
func (tr *traffic) connect(t *testing.T, name string, watches, qps int) *kubernetes.Clientset {
	t.Helper()
	config := rest.CopyConfig(tr.proxy.Config)
	config.QPS, config.Burst = float32(qps), 2*qps
	config.ContentType = runtime.ContentTypeProtobuf
	config.Dial = new(net.Dialer).DialContext // or client-go shares one transport
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{tr, name, next} })
	tr.expectWatches(name, watches)
	return testbed.NewClient(t, config)
}

func (tr *traffic) expectWatches(client string, more int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.missing[client] += more
}

// checkWatches fails while a client holds too few watches, or too many.
func (tr *traffic) checkWatches(context.Context) error {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for client, missing := range tr.missing {
		if missing != 0 {
			return fmt.Errorf("the watches of %s are off by %+d", client, -missing)
		}
	}
	return nil
}

// between returns the requests that were sent in that time.
func (tr *traffic) between(from, to time.Time) []request {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	index := func(at time.Time) int {
		i, _ := slices.BinarySearchFunc(tr.requests, at, func(r request, at time.Time) int { return r.sent.Compare(at) })
		return i
	}
	return slices.Clone(tr.requests[index(from):index(to)])
}

// peak returns the most requests that any second holds, wherever it begins.
func peak(requests []request) (most int) {
	first := 0
	for last, r := range requests {
		for r.sent.Sub(requests[first].sent) >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

// A recorder is one client's transport.
type recorder struct {
	*traffic
	client string
	next   http.RoundTripper
}

func (rec recorder) RoundTrip(r *http.Request) (*http.Response, error) {
	rec.mu.Lock()
	i := len(rec.requests)
	rec.requests = append(rec.requests, request{client: rec.client, verb: verbOf(r), resource: path.Base(r.URL.Path), sent: time.Now()})
	rec.mu.Unlock()

	response, err := rec.next.RoundTrip(r)

	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.requests[i].ended, rec.requests[i].err = time.Now(), err
	if err != nil {
		return nil, err
	}
	rec.requests[i].status = response.StatusCode
	if response.StatusCode == http.StatusOK && r.URL.Query().Has("watch") {
		rec.missing[rec.client]--
		response.Body = watchBody{response.Body, sync.OnceFunc(func() { rec.expectWatches(rec.client, 1) })}
	}
	return response, nil
}

type watchBody struct {
	io.ReadCloser
	closed func()
}

func (b watchBody) Close() error {
	b.closed()
	return b.ReadCloser.Close()
}
