package fleet_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// A fault lasts for its time, and until it has hit each of its victims.
type fault struct {
	name    string
	begin   func() (end func())
	lasts   time.Duration
	victims []string
	hit     func(request) bool
}

const (
	briefly = time.Second
	delay   = time.Second
	// hangTime outlasts the timeout of a controller's run.
	hangTime = 11 * time.Second
)

// faults puts first those that an informer does not count: its backoff is reset
// only every two minutes, so each of the others doubles the wait.
func (f *fleet) faults(t *testing.T) []fault {
	t.Helper()
	proxy := f.traffic.proxy
	listers := []string{observerClient, controllerClient}
	writers := append(slices.Clone(f.conditions.nodes), controllerClient)
	everyone := append(slices.Clone(writers), observerClient)

	fail := testbed.Answer(http.StatusInternalServerError)
	heal := func() { proxy.Inject(nil) }
	// An open watch would never meet the fault, so this begins with a cut.
	inject := func(fault testbed.Fault, end func()) func() func() {
		return func() func() {
			proxy.Inject(fault)
			proxy.Cut()
			return end
		}
	}
	// With the watches open, the controller hears of changes that it cannot answer.
	onWrites := func(fault testbed.Fault) func() func() {
		return func() func() {
			proxy.Inject(sparingReads(fault))
			return heal
		}
	}
	// An informer would wait for ever on a watch that hangs.
	healAndCut := func() { heal(); proxy.Cut() }
	restart := func() func() { cluster.RestartAPIServer(t); return heal }
	refuse := func() func() { return proxy.Refuse(t) }

	return []fault{
		{"cut connections", inject(nil, heal), briefly, everyone, reconnects},
		{"delay", inject(testbed.Delay(delay), heal), briefly, everyone, func(r request) bool { return r.status == http.StatusOK && r.waited() >= delay }},
		{"lost answers", onWrites(loseAnswer), briefly, writers, func(r request) bool { return r.err != nil }},
		{"500 to writes", onWrites(fail), briefly, writers, answered(http.StatusInternalServerError)},
		{"429", inject(throttle, heal), briefly, everyone, answered(http.StatusTooManyRequests)},
		{"hang", inject(testbed.Hang, healAndCut), briefly, everyone, func(r request) bool { return r.status == 0 && r.waited() >= hangTime }},
		{"500", inject(fail, heal), 0, everyone, answered(http.StatusInternalServerError)},
		{"restart", restart, 0, everyone, reconnects},
		{"expired watches", inject(testbed.ExpireWatches, heal), briefly, listers, func(r request) bool {
			return r.verb == "stream" && r.status == http.StatusOK
		}},
		{"outage", refuse, outageTime(), everyone, func(r request) bool { return utilnet.IsConnectionRefused(r.err) }},
	}
}

// restoreEtcd takes the server back by 300 revisions. Only annotations are lost, so
// that what the fleet should have stays the same.
func (f *fleet) restoreEtcd(t *testing.T) {
	t.Helper()
	restore := cluster.BackUpEtcd(t)
	f.settle(t, "the backup", time.Now())
	times(t, 300, func(ctx context.Context, i int) error {
		pod, patch := f.kills.pods[i%*size], fmt.Appendf(nil, `{"metadata":{"annotations":{"lost":"%d"}}}`, i)
		_, err := cluster.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return err
	})
	restore()
	f.suffer(t, fault{name: "changes after a restore of etcd", begin: func() func() { return func() {} }, lasts: briefly, hit: reconnects})
}

// silenceWatches ends with a cut, since client-go's informer would stay silent.
func (f *fleet) silenceWatches(t *testing.T) {
	t.Helper()
	if *silence == 0 {
		t.Log("watches are silenced only with -silence, since it takes minutes to notice; the suite in ../blind always does it")
		return
	}
	proxy := f.traffic.proxy
	f.suffer(t, fault{name: "silent gateway", lasts: *silence, hit: reconnects, begin: func() func() {
		proxy.Inject(testbed.MuteWatches)
		proxy.Cut()
		return func() {
			unaware := slices.DeleteFunc(slices.Clone(f.conditions.managers), func(m *condition.Manager) bool { return m.Err() != nil })
			if len(unaware) > 0 || f.kills.observer.Err() == nil || f.agent.ready(t) == nil {
				t.Errorf("%d managers say that they are well, the observer says %v, and the agent %v", len(unaware), f.kills.observer.Err(), f.agent.ready(t))
			}
			proxy.Inject(nil)
			proxy.Cut()
		}
	}})
}

func outageTime() time.Duration {
	return cmp.Or(*outage, min(time.Duration(*size)*120*time.Millisecond, 2*time.Minute))
}

// reconnects shows that a client lost its watch. It need not meet a failure: an
// informer can reach the server as that stops, and then sleep until it is back.
func reconnects(r request) bool { return r.verb == "watch" || r.verb == "stream" }

func answered(status int) func(request) bool {
	return func(r request) bool { return r.status == status }
}

func sparingReads(fault testbed.Fault) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		if r.Method == http.MethodGet {
			upstream.ServeHTTP(w, r)
			return
		}
		fault(w, r, upstream)
	}
}

// loseAnswer lets the request through, and then breaks off the answer.
func loseAnswer(_ http.ResponseWriter, r *http.Request, upstream http.Handler) {
	upstream.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// throttle answers as API Priority and Fairness does.
func throttle(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
	w.Header().Set("Retry-After", "1")
	testbed.Answer(http.StatusTooManyRequests)(w, r, upstream)
}

// expireBefore expires the watches that resume from an earlier resource version.
func expireBefore(version string) testbed.Fault {
	return func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		if order, err := resourceversion.CompareResourceVersion(r.URL.Query().Get("resourceVersion"), version); err == nil && order < 0 {
			testbed.ExpireWatches(w, r, upstream)
			return
		}
		upstream.ServeHTTP(w, r)
	}
}
