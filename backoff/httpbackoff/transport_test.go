package httpbackoff_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/backoff/httpbackoff"
)

func TestRequestsInTurnWaitAsInClientGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := newHosts(t, httpbackoff.Options{Policy: backoff.Policy{Initial: time.Second, Max: 200 * time.Second, Jitter: backoff.NoJitter}})
		var waits []float64
		for _, code := range []int{504, 504, 504, 504, 200, 504, 504, 504, 200, 504} {
			waits = append(waits, send(t.Context(), hosts, pods, replying(code)).Seconds())
		}
		if want := []float64{0, 1, 2, 4, 8, 0, 1, 2, 4, 0}; !slices.Equal(waits, want) {
			t.Errorf("waited %v, want %v", waits, want)
		}
	})
}

func TestWhatRaisesAndClearsADelay(t *testing.T) {
	refused := func(*http.Request) (*http.Response, error) { return nil, errors.New("refused") }
	for name, tc := range map[string]struct {
		reply roundTripper
		// The delay after a failure, this reply and another failure.
		want time.Duration
	}{
		"429":                   {replying(429), 4 * time.Second},
		"504":                   {replying(504), 4 * time.Second},
		"500, not for the host": {replying(500), 2 * time.Second},
		"a transport error":     {refused, 4 * time.Second},
		"101":                   {replying(101), time.Second},
		"404":                   {replying(404), time.Second},
		"the caller's deadline": {taking(time.Hour, refused), 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				hosts := exactHosts(t)
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				send(t.Context(), hosts, pods, replying(503))
				send(ctx, hosts, pods, tc.reply)
				send(t.Context(), hosts, pods, replying(503))
				expectDelay(t, hosts, pods, tc.want)
			})
		})
	}
}

func TestRequestsInFlightRaiseTheDelayOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		together(50, func() time.Duration { return send(t.Context(), hosts, pods, taking(time.Second, replying(500))) })
		expectDelay(t, hosts, pods, time.Second)
	})
}

func TestRetryAfter(t *testing.T) {
	const bubbleStart = "Sat, 01 Jan 2000 00:00:"
	for value, want := range map[string]time.Duration{
		"7": 7 * time.Second, " 90 ": 90 * time.Second, bubbleStart + "30 GMT": 30 * time.Second,
		"301": 5 * time.Minute, "99999999999999999999999": 5 * time.Minute, "Fri, 31 Dec 9999 00:00:00 GMT": 5 * time.Minute,
		"0": time.Second, "-5": time.Second, "soon": time.Second, "Fri, 31 Dec 1999 00:00:00 GMT": time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			hosts := exactHosts(t)
			send(t.Context(), hosts, pods, replying(429, value))
			if got := send(t.Context(), hosts, pods, replying(200, value)); got != want {
				t.Errorf("Retry-After %q: waited %v, want %v", value, got, want)
			}
			expectDelay(t, hosts, pods, 0)
		})
	}
}

func TestARetryAfterThatOutlastsResetAfterStartsTheDelayOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		send(t.Context(), hosts, pods, replying(429, "200"))
		send(t.Context(), hosts, pods, replying(429))
		expectDelay(t, hosts, pods, time.Second)
	})
}

func TestARetryAfterDateIsReadAgainstTheReplysOwnDate(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, 0, 4 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			hosts, theirs := exactHosts(t), time.Now().Add(skew).UTC()
			send(t.Context(), hosts, pods, replyingWith(429, http.Header{
				"Date":        {theirs.Format(http.TimeFormat)},
				"Retry-After": {theirs.Add(7 * time.Second).Format(http.TimeFormat)},
			}))
			expectDelay(t, hosts, pods, 7*time.Second)
		})
	}
}

func TestAnOlderRequestsSuccessReleasesWaitersButNotBeforeRetryAfter(t *testing.T) {
	for retryAfter, want := range map[string]time.Duration{"": 3 * time.Second, "10": 10 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			hosts := newHosts(t, httpbackoff.Options{Policy: backoff.Policy{Initial: time.Minute}})
			go send(t.Context(), hosts, pods, taking(3*time.Second, replying(200)))
			synctest.Wait()
			send(t.Context(), hosts, pods, replying(503, retryAfter))
			if waited := send(t.Context(), hosts, pods, replying(200)); waited != want {
				t.Errorf("Retry-After %q: waited %v, want %v", retryAfter, waited, want)
			}
		})
	}
}

func TestAWaitEndsWithItsContextAndClosesTheBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		send(t.Context(), hosts, pods, replying(500))
		ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
		defer cancel()
		body, writer := io.Pipe()
		response, err := hosts.Wrap(replying(200)).RoundTrip((&http.Request{URL: parse(pods), Body: body}).WithContext(ctx))
		if err == nil {
			response.Body.Close()
		}
		if !errors.Is(err, context.DeadlineExceeded) || !os.IsTimeout(err) {
			t.Errorf("got %v, want the deadline", err)
		}
		if _, err := writer.Write(nil); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("writing the body: got %v, want it closed", err)
		}
		expectDelay(t, hosts, pods, 600*time.Millisecond)
	})
}

func TestExemptRequestsNeitherWaitNorCount(t *testing.T) {
	for _, path := range []string{lease, "/k8s/clusters/c1" + lease, "/healthz"} {
		synctest.Test(t, func(t *testing.T) {
			hosts := newHosts(t, httpbackoff.Options{Policy: exact, Exempt: func(r *http.Request) bool { return r.URL.Path == "/healthz" }})
			url := "https://cluster.example:6443" + path
			send(t.Context(), hosts, pods, replying(502))
			for _, code := range []int{502, 200} {
				if waited := send(t.Context(), hosts, url, replying(code)); waited != 0 {
					t.Errorf("%s waited %v", path, waited)
				}
				hosts.UpdateBackoffWithContext(t.Context(), parse(url), nil, code)
				expectDelay(t, hosts, url, 0)
				expectDelay(t, hosts, pods, time.Second)
			}
		})
	}
}

func TestDisabledIgnoresEvenRetryAfter(t *testing.T) {
	hosts := newHosts(t, httpbackoff.Options{Policy: backoff.Policy{Disabled: true}})
	send(t.Context(), hosts, pods, replying(429, "10"))
	expectDelay(t, hosts, pods, 0)
}
