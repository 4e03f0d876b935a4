package httpbackoff_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekit/nodekit/backoff/httpbackoff"
)

// A request is a method and a path, as in "GET /api/v1/pods".
type request string

const (
	listPods     request = "GET /api/v1/namespaces/a/pods"
	listPodsOfB  request = "GET /api/v1/namespaces/b/pods"
	getPod       request = "GET /api/v1/namespaces/a/pods/x"
	getOtherPod  request = "GET /api/v1/namespaces/a/pods/y"
	createPod    request = "POST /api/v1/namespaces/a/pods"
	evict        request = "POST /api/v1/namespaces/a/pods/x/eviction"
	evictOther   request = "POST /api/v1/namespaces/a/pods/y/eviction"
	podLog       request = "GET /api/v1/namespaces/a/pods/x/log"
	otherPodLog  request = "GET /api/v1/namespaces/a/pods/y/log"
	proxied      request = "GET /api/v1/namespaces/a/pods/x/proxy/apis/b.c/v1/d"
	patchNode    request = "PATCH /api/v1/nodes/n"
	patchStatus  request = "PATCH /api/v1/nodes/n/status"
	getNamespace request = "GET /api/v1/namespaces/a"
	finalize     request = "PUT /api/v1/namespaces/a/finalize"
	finalizeB    request = "PUT /api/v1/namespaces/b/finalize"
	statusOfA    request = "PUT /api/v1/namespaces/a/status"
	statusOfB    request = "PUT /api/v1/namespaces/b/status"
	listSecrets  request = "GET /api/v1/secrets"
	listApps     request = "GET /apis/apps/v1/deployments"
	listDaemons  request = "GET /apis/apps/v1/daemonsets"
	newerMetrics request = "GET /apis/metrics.k8s.io/v1/nodes"
	podMetrics   request = "GET /apis/metrics.k8s.io/v1beta1/namespaces/a/pods"
	nodeMetrics  request = "GET /apis/metrics.k8s.io/v1beta1/nodes"
	discovery    request = "GET /apis/metrics.k8s.io/v1beta1"
	viaGateway   request = "GET /k8s/clusters/c1/apis/metrics.k8s.io/v1beta1/nodes"
	readyz       request = "GET /readyz"
	upload       request = "PUT /files/a"
)

var allRequests = []request{
	listPods, listPodsOfB, getPod, getOtherPod, createPod, evict, evictOther, podLog, otherPodLog, proxied, patchNode,
	patchStatus, getNamespace, listSecrets, listApps, listDaemons, newerMetrics, podMetrics, nodeMetrics, discovery,
	viaGateway, readyz, upload, finalize, finalizeB, statusOfA, statusOfB,
}

func (r request) send(t *testing.T, hosts *httpbackoff.Hosts, reply roundTripper) time.Duration {
	t.Helper()
	method, path, _ := strings.Cut(string(r), " ")
	return sendMethod(t.Context(), hosts, method, server+path, reply)
}

// status is a reply of one of the API server's handlers.
func status(code int) roundTripper {
	return replyingWith(code, http.Header{"Audit-Id": {"1"}, "Content-Type": {"application/json"}})
}

// serverText is a reply of the API server's limits on load, or of its aggregator.
func serverText(code int) roundTripper {
	return replyingWith(code, http.Header{"Audit-Id": {"1"}, "Content-Type": {"text/plain; charset=utf-8"}})
}

func gateway(code int) roundTripper {
	return replyingWith(code, http.Header{"Content-Type": {"text/html"}})
}

// delayedBy returns the requests that have to wait after what history does.
func delayedBy(t *testing.T, history func(*testing.T, *httpbackoff.Hosts)) (delayed []request) {
	t.Helper()
	for _, next := range allRequests {
		synctest.Test(t, func(t *testing.T) {
			hosts := exactHosts(t)
			if history(t, hosts); next.send(t, hosts, replying(200)) > 0 {
				delayed = append(delayed, next)
			}
		})
	}
	return delayed
}

func TestWhatAFailureDelays(t *testing.T) {
	refused := func(*http.Request) (*http.Response, error) { return nil, errors.New("refused") }
	metrics := []request{podMetrics, nodeMetrics, discovery}
	for name, tc := range map[string]struct {
		request request
		reply   roundTripper
		want    []request
	}{
		"a disruption budget":           {evict, status(429), []request{evict}},
		"a broken webhook":              {createPod, status(500), []request{createPod}},
		"a webhook on nodes":            {patchNode, status(500), []request{patchNode}},
		"one on finalizing namespaces":  {finalize, status(500), []request{finalize, finalizeB}},
		"one on a namespace's status":   {statusOfA, status(500), []request{statusOfA, statusOfB}},
		"a cache that is filling":       {listPods, status(429), []request{listPods}},
		"one resource of a group":       {listApps, status(500), []request{listApps}},
		"a timeout":                     {getPod, status(504), []request{getPod, getOtherPod}},
		"a kubelet that is down":        {podLog, status(500), []request{podLog}},
		"a pod's own reply":             {proxied, gateway(429), []request{proxied}},
		"an aggregated API":             {podMetrics, serverText(503), metrics},
		"a gateway's timeout for one":   {discovery, gateway(504), metrics},
		"an aggregated server's 502":    {nodeMetrics, status(502), []request{nodeMetrics}},
		"one behind a prefix":           {viaGateway, serverText(503), []request{viaGateway}},
		"a failed check":                {readyz, serverText(500), []request{readyz}},
		"another server's bug":          {upload, gateway(500), []request{upload}},
		"a refused connection":          {podLog, refused, allRequests},
		"overload":                      {listPods, serverText(429), allRequests},
		"overload, met by an eviction":  {evict, serverText(429), allRequests},
		"another server's limit":        {listPods, replyingWith(429, http.Header{"Content-Type": {"application/json"}}), allRequests},
		"a gateway with no server":      {listApps, gateway(503), allRequests},
		"a gateway's 502":               {podMetrics, gateway(502), allRequests},
		"another server that is closed": {upload, gateway(503), allRequests},
	} {
		got := delayedBy(t, func(t *testing.T, hosts *httpbackoff.Hosts) {
			t.Helper()
			for range 8 {
				tc.request.send(t, hosts, tc.reply)
			}
		})
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s delays %q, want %q", name, got, tc.want)
		}
	}
}

func TestFailuresOfThreeTargetsInARowDelayTheHost(t *testing.T) {
	type exchange struct {
		request request
		reply   roundTripper
	}
	etcdDown := []exchange{{listPods, status(500)}, {patchNode, status(504)}, {listSecrets, status(500)}}
	var broadWebhook []exchange
	for _, resource := range []string{"pods", "secrets", "services", "configmaps"} {
		broadWebhook = append(broadWebhook, exchange{request("POST /api/v1/namespaces/a/" + resource), status(500)})
	}
	for name, tc := range map[string]struct {
		history []exchange
		want    bool
	}{
		"etcd is down":              {etcdDown, true},
		"a gateway says 500 to all": {[]exchange{{createPod, gateway(500)}, {patchNode, gateway(500)}, {upload, replying(500)}}, true},
		"two resources":             {slices.Repeat(etcdDown[:2], 3), false},
		"a success between":         {slices.Insert(slices.Clone(etcdDown), 2, exchange{listApps, status(404)}), false},
		"an hour between":           {slices.Insert(slices.Clone(etcdDown), 2, exchange{evict, taking(time.Hour, status(429))}), false},
		"one resource, three ways":  {[]exchange{{listPods, status(500)}, {listPodsOfB, status(500)}, {getPod, status(500)}}, false},
		"one API, three resources":  {[]exchange{{podMetrics, status(500)}, {nodeMetrics, status(500)}, {discovery, status(500)}}, false},
		"a webhook on everything":   {broadWebhook, false},
		"several small faults": {
			[]exchange{{evict, status(429)}, {createPod, status(500)}, {podLog, status(500)}, {podMetrics, serverText(503)}, {listSecrets, status(429)}}, false,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			hosts := exactHosts(t)
			for _, e := range tc.history {
				e.request.send(t, hosts, e.reply)
			}
			if got := patchStatus.send(t, hosts, replying(200)) > 0; got != tc.want {
				t.Errorf("%s: another request waits: %v, want %v", name, got, tc.want)
			}
		})
	}
}

func TestFailedTargetsAreForgottenAfterStrictlyMoreThanResetAfter(t *testing.T) {
	for beyond, want := range map[time.Duration]time.Duration{0: time.Second, 1: 0} {
		hosts, clk := frozenHosts(t)
		fail := func(resource string) {
			hosts.UpdateBackoffWithContext(t.Context(), parse(server+"/api/v1/"+resource), nil, http.StatusInternalServerError)
		}
		fail("nodes")
		fail("secrets")
		clk.Step(2 * time.Minute)
		expectDelay(t, hosts, pods, 0)
		clk.Step(beyond)
		fail("services")
		expectDelay(t, hosts, pods, want)
	}
}

func TestInAnOutageEachFailureRaisesTheHostsDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		var waits []float64
		for i := range 7 {
			reply := replyingWith(504, http.Header{"Audit-Id": {"1"}, "Retry-After": {"100"}}) // not meant for the host
			waits = append(waits, request(fmt.Sprint("GET /api/v1/resource", i)).send(t, hosts, reply).Seconds())
		}
		if want := []float64{0, 0, 0, 1, 2, 4, 8}; !slices.Equal(waits, want) {
			t.Errorf("waited %v, want %v", waits, want)
		}
	})
}

func TestOnlyALikeSuccessClearsTheDelayOfLikeRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		var waits []float64
		for _, code := range []int{500, 500, 500, 201, 500, 500} {
			waits = append(waits, createPod.send(t, hosts, status(code)).Seconds())
			listSecrets.send(t, hosts, status(504))
			listPods.send(t, hosts, status(200))
			listSecrets.send(t, hosts, status(200)) // waits for a second, which createPod has then waited too
		}
		if want := []float64{0, 0, 1, 3, 0, 0}; !slices.Equal(waits, want) {
			t.Errorf("waited %v, want %v", waits, want)
		}
	})
}

func TestARequestWaitsForEveryDelayThatAppliesToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		evict.send(t, hosts, replying(429, "200")) // longer than the host would be kept
		listPods.send(t, hosts, serverText(429))
		if waited := evict.send(t, hosts, status(201)); waited != 200*time.Second {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestWithKeyAnyFailureDelaysAllThatShareIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := newHosts(t, httpbackoff.Options{Policy: exact, Key: func(u *url.URL) string {
			return fmt.Sprint(strings.HasPrefix(u.Path, "/apis/"))
		}})
		evict.send(t, hosts, status(429))
		expectDelay(t, hosts, server+"/api/v1/nodes", time.Second)
		expectDelay(t, hosts, server+"/apis/apps/v1/deployments", 0)
	})
}

func FuzzAFailureDelaysItsOwnRequestAndASuccessClearsIt(f *testing.F) {
	for _, r := range allRequests {
		_, path, _ := strings.Cut(string(r), " ")
		f.Add(path, uint8(0))
	}
	f.Add("/apis/", uint8(3))
	f.Fuzz(func(t *testing.T, path string, above500 uint8) {
		hosts, _ := frozenHosts(t)
		u, want := &url.URL{Host: "a.example", Path: path}, time.Second
		if strings.Contains(path, "/apis/coordination.k8s.io/") {
			want = 0
		}
		hosts.UpdateBackoffWithContext(t.Context(), u, nil, 500+int(above500))
		failed := hosts.CalculateBackoffWithContext(t.Context(), u)
		hosts.UpdateBackoffWithContext(t.Context(), u, nil, 200)
		if cleared := hosts.CalculateBackoffWithContext(t.Context(), u); failed != want || cleared != 0 {
			t.Errorf("%q waits %v after a failure and %v after a success", path, failed, cleared)
		}
	})
}
