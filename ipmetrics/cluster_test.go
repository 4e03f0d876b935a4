package ipmetrics

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/nodekit/nodekit/internal/testkit"
)

const nodeName = "node-a"

type fakeAPI struct{ *fake.Clientset }

func newAPI(objects ...runtime.Object) fakeAPI { return fakeAPI{fake.NewClientset(objects...)} }

func (c fakeAPI) options() Options {
	return Options{Client: c.CoreV1(), NodeName: nodeName, DetectLeaks: true}
}

var (
	nodesResource = corev1.SchemeGroupVersion.WithResource("nodes")
	podsResource  = corev1.SchemeGroupVersion.WithResource("pods")
)

func (c fakeAPI) updateNode(t *testing.T, node *corev1.Node) {
	t.Helper()
	testkit.Check(t, c.Tracker().Update(nodesResource, node, ""))
}

func (c fakeAPI) updatePod(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	testkit.Check(t, c.Tracker().Update(podsResource, pod, pod.Namespace))
}

func (c fakeAPI) deletePod(t *testing.T, name string) {
	t.Helper()
	testkit.Check(t, c.Tracker().Delete(podsResource, "default", name))
}

func newNode(cidrs ...string) *corev1.Node {
	return &corev1.Node{Name: nodeName, Spec: corev1.NodeSpec{PodCIDRs: cidrs}}
}

func newPod(name string, phase corev1.PodPhase, ips ...string) *corev1.Pod {
	pod := &corev1.Pod{
		Namespace: "default", Name: name,
		Spec:   corev1.PodSpec{NodeName: nodeName},
		Status: corev1.PodStatus{Phase: phase},
	}
	for _, ip := range ips {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: ip})
	}
	return pod
}

func TestCapacityFollowsTheNodesCIDRs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		other := newNode("10.0.0.0/16")
		other.Name = "node-b"
		api := newAPI(other)
		f.allocate("a", "10.0.0.2")
		f.poll(api.options())
		wantUnknown(t, "capacity with no Node", f.Snapshot().IPv4.Capacity)
		f.wantLogs("no such Node")
		testkit.ErrorContains(t, f.Err(), "no such Node")

		node := newNode()
		testkit.Check(t, api.Tracker().Add(node))
		wantUnknown(t, "capacity with no CIDR", f.after(0).IPv4.Capacity)
		testkit.Check(t, f.Err())
		node.Spec.PodCIDR = "10.0.0.0/25"
		api.updateNode(t, node)
		wantKnown(t, "capacity from podCIDR", f.after(0).IPv4.Capacity, 125)
		wantUnknown(t, "IPv6 capacity", f.after(0).IPv6.Capacity)

		for range 2 { // the same again adds nothing
			api.updateNode(t, newNode("fd00::/120", "10.0.0.0/24"))
			wantKnown(t, "free IPv4", f.after(0).IPv4.Free, 252)
			wantKnown(t, "free IPv6", f.after(0).IPv6.Free, 254)
		}
		api.updateNode(t, newNode("10.0.0.7/24", "fd00::/128", "nonsense"))
		wantKnown(t, "capacity of a CIDR with host bits", f.after(0).IPv4.Capacity, 253)
		wantUnknown(t, "capacity of a CIDR that is too small", f.after(0).IPv6.Capacity)
		testkit.Check(t, api.Tracker().Delete(nodesResource, "", nodeName))
		wantUnknown(t, "capacity of a deleted Node", f.after(0).IPv4.Capacity)
	})
}

func TestOnlyWhatTheOptionsNeedIsAskedOfTheServer(t *testing.T) {
	for want, opts := range map[string]Options{
		"nodes metadata.name=node-a": {},
		"pods spec.nodeName=node-a":  {Ranges: subnets("10.0.0.0/24"), DetectLeaks: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			api := newAPI(newNode("10.0.0.0/24"))
			opts.Client, opts.NodeName = api.CoreV1(), nodeName
			f.poll(opts)
			var got []string
			for _, action := range api.Actions() {
				request := action.GetVerb() + " " + action.GetResource().Resource + " "
				switch action := action.(type) {
				case k8stesting.ListAction:
					request += action.GetListRestrictions().Fields.String()
				case k8stesting.WatchAction:
					request += action.GetWatchRestrictions().Fields.String()
				}
				got = append(got, request)
			}
			equal(t, "requests", got, []string{"list " + want, "watch " + want})
		})
	}
}

func TestLeaksAreAbsentWhileThePodsAreNotInSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		api := newAPI(newNode("10.0.0.0/24"))
		var down atomic.Bool
		api.PrependReactor("list", "pods", func(k8stesting.Action) (bool, runtime.Object, error) {
			return down.Load(), nil, errors.New("the server is down")
		})
		watches := make(chan *apiwatch.FakeWatcher, 2)
		api.PrependWatchReactor("pods", func(k8stesting.Action) (bool, apiwatch.Interface, error) {
			if down.Load() {
				return true, nil, errors.New("the server is down")
			}
			watcher := apiwatch.NewFake()
			watches <- watcher
			return true, watcher, nil
		})
		down.Store(true)
		f.allocate("leaked", "10.0.0.2")
		f.poll(api.options())
		wantUnknown(t, "leaks before the first list", f.after(2*leakTime).IPv4.Leaked)
		down.Store(false)
		wantKnown(t, "leaks just after it", f.after(time.Minute).IPv4.Leaked, 0)
		wantKnown(t, "leaks five minutes on", f.after(leakTime).IPv4.Leaked, 1)

		down.Store(true)
		(<-watches).Stop()
		f.allocate("new", "10.0.0.3")
		s := f.after(2 * leakTime)
		wantUnknown(t, "leaks in an outage", s.IPv4.Leaked)
		testkit.ErrorContains(t, f.Err(), "pods on node node-a", "the server is down")
		equal(t, "suspects in an outage", s.Suspects, nil)
		equal(t, "API errors were counted", s.APIErrors > 2, true)

		down.Store(false)
		resumed := <-watches
		wantUnknown(t, "leaks while the watch catches up", f.after(settleTime-time.Second).IPv4.Leaked)
		resumed.Add(newPod("new", corev1.PodRunning, "10.0.0.3"))
		wantKnown(t, "leaks after the outage", f.after(time.Second).IPv4.Leaked, 1)
		testkit.Check(t, f.Err())
		failures := len(f.logs.Containing("the server is down"))
		equal(t, "at most one failure a minute was logged", failures >= 2 && failures <= 22 && uint64(failures) < s.APIErrors, true)
		equal(t, "recoveries logged", len(f.logs.Containing("followed again")), 2)
	})
}

func TestAFirstListIsTrustedAtOnceEvenAfterFailures(t *testing.T) {
	c := newCluster(true)
	c.setPodsHealth(false, epoch)
	c.setPodsHealth(true, epoch)
	equal(t, "trusted", c.trustsPods(view{now: epoch, podsCurrent: true}), true)
}

func TestEachFailedRequestIsCountedAndTheRecoveryLogged(t *testing.T) {
	for _, resource := range []string{"nodes", "pods"} {
		synctest.Test(t, func(t *testing.T) {
			f, api := newFixture(t), newAPI(newNode("10.0.0.0/24"))
			lists := 0
			api.PrependReactor("list", resource, func(k8stesting.Action) (bool, runtime.Object, error) {
				lists++
				return lists <= 2, nil, errors.New("the server is down")
			})
			f.poll(api.options())
			testkit.ErrorContains(t, f.Err(), "the server is down")
			equal(t, "errors of "+resource, f.after(30*time.Second).APIErrors, 2)
			f.wantLogs("the server is down", "followed again")
		})
	}
}
