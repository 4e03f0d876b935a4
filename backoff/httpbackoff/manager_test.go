package httpbackoff_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestUpdatesRaiseTheDelayAsInClientGo(t *testing.T) {
	for _, codes := range [][]int{{429, 503, 501, 502, 300, 504, 501, 502}, {500, 500, 500, 500, 300, 500, 500, 500}} {
		hosts, _ := frozenHosts(t)
		var manager rest.BackoffManagerWithContext = hosts
		var delays []float64
		for _, code := range codes {
			delays = append(delays, manager.CalculateBackoffWithContext(t.Context(), parse(pods)).Seconds())
			manager.UpdateBackoffWithContext(t.Context(), parse(pods), nil, code)
		}
		if want := []float64{0, 1, 2, 4, 8, 0, 1, 2}; !slices.Equal(delays, want) {
			t.Errorf("got %v, want %v", delays, want)
		}
		expectDelay(t, hosts, pods, 4*time.Second)
	}
}

func TestWithoutHeadersAFailureOfOneResourceStillDelaysNoOther(t *testing.T) {
	for path, code := range map[string]int{"/api/v1/namespaces/a/pods/x/eviction": 429, "/api/v1/secrets": 500, "/apis/a.b/v1/c": 503} {
		hosts, _ := frozenHosts(t)
		hosts.UpdateBackoffWithContext(t.Context(), parse(server+path), nil, code)
		expectDelay(t, hosts, server+path, time.Second)
		expectDelay(t, hosts, pods, 0)
	}
}

func TestAnErrorCountsUnlessTheCallerCausedIt(t *testing.T) {
	hosts, _ := frozenHosts(t)
	hosts.UpdateBackoffWithContext(t.Context(), parse(pods), errors.New("refused"), 0)
	hosts.UpdateBackoffWithContext(t.Context(), parse(pods), context.Canceled, 0)
	expectDelay(t, hosts, pods, time.Second)
}

func TestAnErrorThatComesWithAReplyIsJudgedByItsCode(t *testing.T) {
	hosts, _ := frozenHosts(t)
	hosts.UpdateBackoffWithContext(t.Context(), parse(pods), nil, http.StatusBadGateway)
	hosts.UpdateBackoffWithContext(t.Context(), parse(pods), errors.New("not found"), http.StatusNotFound)
	expectDelay(t, hosts, pods, 0)
}

// A dueContext has reached its deadline, but has not ended yet.
type dueContext struct{ context.Context }

func (dueContext) Deadline() (time.Time, bool) { return time.Now(), true }

func TestAnErrorAtTheCallersDeadlineDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		hosts.UpdateBackoffWithContext(dueContext{t.Context()}, parse(pods), errors.New("timed out"), 0)
		expectDelay(t, hosts, pods, 0)
	})
}

func TestANilURLIsExemptWhileAHostIsFailing(t *testing.T) {
	hosts, _ := frozenHosts(t)
	hosts.UpdateBackoffWithContext(t.Context(), parse(pods), nil, http.StatusBadGateway)
	for _, code := range []int{http.StatusBadGateway, http.StatusOK} {
		hosts.UpdateBackoffWithContext(t.Context(), nil, nil, code)
		if delay := hosts.CalculateBackoffWithContext(t.Context(), nil); delay != 0 {
			t.Errorf("after a %d: got %v, want no delay", code, delay)
		}
	}
	expectDelay(t, hosts, pods, time.Second)
}

func TestASuccessForALeaseLeavesTheHostsDelay(t *testing.T) {
	hosts, _ := frozenHosts(t)
	leaseURL := parse(pods)
	leaseURL.Path = lease
	hosts.UpdateBackoffWithContext(t.Context(), parse(pods), nil, http.StatusBadGateway)
	hosts.UpdateBackoffWithContext(t.Context(), leaseURL, nil, http.StatusOK)
	expectDelay(t, hosts, pods, time.Second)
}

func TestAHostStartsOverAfterAQuietTime(t *testing.T) {
	hosts, clk := frozenHosts(t)
	for _, step := range []struct{ quiet, want time.Duration }{{time.Hour, time.Second}, {2 * time.Minute, 2 * time.Second}, {2*time.Minute + 1, time.Second}} {
		clk.Step(step.quiet)
		hosts.UpdateBackoffWithContext(t.Context(), parse(pods), nil, http.StatusBadGateway)
		expectDelay(t, hosts, pods, step.want)
	}
}

func TestURLsShareADelayByHostAndPort(t *testing.T) {
	groups := [][]string{
		{"https://a.example/x", "https://A.Example:443/y?z", "http://a.example:443"},
		{"http://a.example", "http://user@a.example:80/x"},
		{"https://a.example:8443", "http://a.example:8443/x"},
		{"https://b.example"},
		{"https://[::1]", "https://[::1]:443"},
		{"https://[::1]:80", "http://[::1]"},
	}
	for _, failing := range groups {
		hosts, _ := frozenHosts(t)
		hosts.UpdateBackoffWithContext(t.Context(), parse(failing[0]), nil, http.StatusBadGateway)
		for _, url := range slices.Concat(groups...) {
			var want time.Duration
			if slices.Contains(failing, url) {
				want = time.Second
			}
			expectDelay(t, hosts, url, want)
		}
	}
}

func TestNewNamesTheBadField(t *testing.T) {
	_, err := httpbackoff.New(httpbackoff.Options{Policy: backoff.Policy{Factor: 0.1}})
	testkit.ErrorContains(t, err, "Factor")
}

func TestPolicyFromEnv(t *testing.T) {
	disabled := backoff.Policy{Disabled: true}
	for _, tc := range []struct {
		base, duration string
		want           backoff.Policy
		wantErr        string
	}{
		{"1", "60", exact, ""},
		{" 1\n", "60\r\n", exact, ""},
		{"5", "5", backoff.Policy{Initial: 5 * time.Second, Max: 5 * time.Second, Jitter: backoff.NoJitter}, ""},
		{"", "", disabled, ""},
		{"0", "0", disabled, ""},
		{"1", "", disabled, ""},
		{"0", "60", disabled, ""},
		{base: "1s", duration: "60", wantErr: `KUBE_CLIENT_BACKOFF_BASE is "1s"`},
		{base: "-1", wantErr: "KUBE_CLIENT_BACKOFF_BASE is"},
		{base: "1", duration: "9999999999999", wantErr: "KUBE_CLIENT_BACKOFF_DURATION is"},
		{base: "10", duration: "5", wantErr: "KUBE_CLIENT_BACKOFF_DURATION is"},
	} {
		t.Setenv("KUBE_CLIENT_BACKOFF_BASE", tc.base)
		t.Setenv("KUBE_CLIENT_BACKOFF_DURATION", tc.duration)
		got, err := httpbackoff.PolicyFromEnv()
		if got != tc.want || (err != nil) != (tc.wantErr != "") || err != nil && !strings.Contains(err.Error(), tc.wantErr) {
			t.Errorf("%q and %q: got %+v and %v", tc.base, tc.duration, got, err)
		}
	}
}
