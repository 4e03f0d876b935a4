package httpbackoff_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/internal/testkit"
)

func newClient(t *testing.T, hosts *httpbackoff.Hosts, config *rest.Config) *corev1client.CoreV1Client {
	t.Helper()
	config.Wrap(hosts.Wrap)
	client, err := corev1client.NewForConfig(config)
	testkit.Check(t, err)
	return client
}

func TestOurWaitOverlapsClientGosOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		began := time.Now()
		var arrivals []float64
		client := newClient(t, hosts, &rest.Config{Host: "https://cluster.example", Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			if arrivals = append(arrivals, time.Since(began).Seconds()); len(arrivals) < 5 {
				return replying(429, "3")(r)
			}
			return replying(200)(r)
		})})
		if err := client.Pods("a").Delete(t.Context(), "b", metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		// client-go waits 3 s each time, and we 1, 2, 4 and 8 s.
		if want := []float64{0, 3, 6, 10, 18}; !slices.Equal(arrivals, want) {
			t.Errorf("requests at %v, want %v", arrivals, want)
		}
	})
}

func TestAWatchStreamsWhileItsHostIsBackedOff(t *testing.T) {
	events := make(chan string)
	local := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for http.NewResponseController(w).Flush() == nil {
			event, open := <-events
			if !open {
				return
			}
			_, _ = io.WriteString(w, event)
		}
	}))
	defer close(events)
	hosts, _ := frozenHosts(t)
	watcher, err := newClient(t, hosts, &rest.Config{Host: server, Transport: local.Client().Transport}).Pods("a").Watch(t.Context(), metav1.ListOptions{})
	testkit.Check(t, err)
	defer watcher.Stop()

	hosts.UpdateBackoffWithContext(t.Context(), parse(server), nil, http.StatusBadGateway)
	events <- `{"type":"ADDED","object":{"apiVersion":"v1","kind":"Pod"}}`
	if event := <-watcher.ResultChan(); event.Type != watch.Added {
		t.Errorf("got %+v", event)
	}
}

func TestAnUpgradedConnectionStaysWritable(t *testing.T) {
	local := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.CopyN(conn, conn, 4)
		_ = conn.Close()
	}))
	hosts, _ := frozenHosts(t)
	request := &http.Request{URL: parse("http://cluster.example"), Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}}
	response, err := hosts.Wrap(local.Client().Transport).RoundTrip(request.WithContext(t.Context()))
	testkit.Check(t, err)
	defer response.Body.Close()
	conn, writable := response.Body.(io.ReadWriter)
	if !writable {
		t.Fatalf("the body is a %T", response.Body)
	}
	_, _ = io.WriteString(conn, "ping")
	if echo, err := io.ReadAll(conn); string(echo) != "ping" {
		t.Errorf("read %q and %v", echo, err)
	}
}

type idleCloser struct {
	roundTripper
	closed bool
}

func (c *idleCloser) CloseIdleConnections() { c.closed = true }

func TestTheTransportBeneathStaysReachable(t *testing.T) {
	hosts, _ := frozenHosts(t)
	want := &tls.Config{ServerName: "cluster.example"}
	if got, err := utilnet.TLSClientConfig(hosts.Wrap(&http.Transport{TLSClientConfig: want})); got != want {
		t.Errorf("TLS settings: got %v and %v", got, err)
	}
	if wrapper, ok := hosts.Wrap(nil).(utilnet.RoundTripperWrapper); !ok || wrapper.WrappedRoundTripper() != http.DefaultTransport {
		t.Error("a nil transport is not the default one")
	}
	beneath := &idleCloser{}
	if (&http.Client{Transport: hosts.Wrap(beneath)}).CloseIdleConnections(); !beneath.closed {
		t.Error("idle connections were not closed")
	}
}
