package condition_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestARealClientsRetryAfterIsHonouredAndReported(t *testing.T) {
	const status = `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"TooManyRequests","code":429`
	for _, c := range []struct {
		header, contentType, body string
		seconds, most             int
	}{
		{"1", "text/plain", "Too many requests", 1, 8},
		{"20", "text/plain", "Too many requests", 20, 3},
		{"20", "application/json", status + "}", 20, 3},
		{"", "application/json", status + `,"details":{"retryAfterSeconds":20}}`, 20, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var patches []time.Time
			server := httptest.NewTestServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodPatch {
					w.WriteHeader(http.StatusForbidden)
					return
				}
				equal(t, "path", r.URL.Path, "/api/v1/nodes/node-1/status")
				mu.Lock()
				defer mu.Unlock()
				patches = append(patches, time.Now())
				w.Header().Set("Retry-After", c.header)
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(http.StatusTooManyRequests)
				_, _ = io.WriteString(w, c.body)
			}))
			httpClient := server.Client()
			client, err := corev1client.NewForConfigAndClient(&rest.Config{Host: server.URL}, httpClient)
			testkit.Check(t, err)
			r := rigOn(t, client.Nodes(), condition.Options{})
			r.set(disk, yes)
			r.run()
			synctest.Sleep(45 * time.Second)

			seconds, _ := apierrors.SuggestsClientDelay(r.Err())
			equal(t, "the pause in Err", seconds, c.seconds)
			mu.Lock()
			if len(patches) < 3 || len(patches) > c.most || busiest(patches, time.Duration(c.seconds)*time.Second) > 1 {
				t.Errorf("patches at %v", patches)
			}
			mu.Unlock()
			equal(t, "Run's error is the server's", apierrors.IsTooManyRequests(r.stop()), true)
		})
	}
}

func TestTheFinalFlushTriesOnceAndThenHonoursRetryAfter(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.inject(failWith(apierrors.NewTooManyRequests("busy", 3)))
		r.set(disk, yes)
		ended, cancel := context.WithCancel(r.t.Context())
		cancel()
		testkit.ErrorContains(r.t, r.Run(ended), "busy")
		equal(r.t, "patches", len(r.server.sent()), 2)
	})
}
