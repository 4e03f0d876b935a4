package ipmetrics_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/ipmetrics"
)

// clientFor returns a client that may list and watch these resources, and no more.
func clientFor(t *testing.T, resources ...string) ipmetrics.Client {
	t.Helper()
	rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: resources, Verbs: []string{"list", "watch"}}
	return testbed.NewClient(t, cluster.User(t, rule)).CoreV1()
}

func createNode(t *testing.T, cidrs ...string) *corev1.Node {
	t.Helper()
	node := &corev1.Node{Name: testbed.Name("node"), Spec: corev1.NodeSpec{PodCIDRs: cidrs}}
	node, err := cluster.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	testbed.Check(t, err)
	return node
}

// runPod does the kubelet's part: it reports a pod's phase and addresses.
func runPod(t *testing.T, node string, phase corev1.PodPhase, addrs []netip.Addr) *corev1.Pod {
	t.Helper()
	pods := cluster.Client.CoreV1().Pods(cluster.Namespace(t))
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		Name: "pod",
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	testbed.Check(t, err)
	pod.Status.Phase, pod.Status.PodIP = phase, addrs[0].String()
	for _, addr := range addrs {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: addr.String()})
	}
	pod, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	testbed.Check(t, err)
	return pod
}

func TestCapacityAppearsWhenTheNodeGetsItsCIDRs(t *testing.T) {
	createNode(t, "10.0.0.0/8")
	node := createNode(t)
	network := testbed.NewNetwork(t, t.TempDir(), "pods", dualStack...)
	add(t, network, "a", "eth0")
	collector := start(t, network, ipmetrics.Options{Client: clientFor(t, "nodes"), NodeName: node.Name})
	if n, known := collector.Snapshot().IPv4.Capacity(); known {
		t.Errorf("capacity is %d before the Node has a CIDR", n)
	}
	node.Spec.PodCIDR, node.Spec.PodCIDRs = dualStack[0].Subnet, []string{dualStack[0].Subnet, dualStack[1].Subnet}
	_, err := cluster.Client.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{})
	testbed.Check(t, err)
	await(t, collector, func(s ipmetrics.Snapshot) bool { return is(s.IPv4.Free, 252) && is(s.IPv6.Capacity, 1<<64-2) })
}

func TestALeakIsFoundAndEndsWithItsRelease(t *testing.T) {
	node := createNode(t, dualStack[0].Subnet, dualStack[1].Subnet).Name
	dataDir := t.TempDir()
	network := testbed.NewNetwork(t, dataDir, "pods", dualStack...)
	storage := testbed.NewNetwork(t, dataDir, "storage", testbed.Range{Subnet: "192.168.0.0/24"})
	running, leaked := add(t, network, "running", "eth0"), add(t, network, "leaked", "eth0")
	add(t, storage, "running", "net1")
	runPod(t, node, corev1.PodRunning, running)
	runPod(t, node, corev1.PodSucceeded, leaked)
	runPod(t, createNode(t).Name, corev1.PodRunning, leaked)
	testbed.Check(t, os.Remove(filepath.Join(network.Dir, running[1].String())))

	clock := clocktest.NewFake(time.Now())
	opts := ipmetrics.Options{Clock: clock, Client: clientFor(t, "nodes", "pods"), NodeName: node, DetectLeaks: true}
	primary, secondary := start(t, network, opts), start(t, storage, opts)
	await(t, primary, func(s ipmetrics.Snapshot) bool { return is(s.IPv4.Leaked, 0) && is(s.IPv4.Free, 251) })
	clock.Step(5 * time.Minute)

	// The running pod has no IPv6 file, so it might be the holder of the other one.
	s := await(t, primary, func(s ipmetrics.Snapshot) bool {
		return is(s.IPv4.Leaked, 1) && is(s.IPv6.Leaked, 0) && is(s.IPv6.Unrecorded, 1)
	})
	if len(s.Suspects) != 2 || s.Suspects[0].Addr != leaked[0] || s.Suspects[0].Owner != (ipmetrics.Owner{ContainerID: "leaked", Interface: "eth0"}) {
		t.Errorf("the suspects are %v, want %v", s.Suspects, leaked)
	}
	other := secondary.Snapshot().IPv4
	_, leaksKnown := other.Leaked()
	if _, capacityKnown := other.Capacity(); leaksKnown || capacityKnown || other.Used != 1 {
		t.Errorf("the secondary network's figures are %+v", other)
	}

	testbed.Check(t, network.Del(t.Context(), "leaked", "eth0"))
	await(t, primary, func(s ipmetrics.Snapshot) bool { return is(s.IPv4.Leaked, 0) && len(s.Suspects) == 0 })
}

func TestWithoutPermissionForPodsOnlyLeaksAreAbsent(t *testing.T) {
	network := testbed.NewNetwork(t, t.TempDir(), "pods", dualStack[0])
	add(t, network, "a", "eth0")
	node := createNode(t, dualStack[0].Subnet).Name
	collector := start(t, network, ipmetrics.Options{Client: clientFor(t, "nodes"), NodeName: node, DetectLeaks: true})
	s := await(t, collector, func(s ipmetrics.Snapshot) bool { return s.APIErrors > 0 && is(s.IPv4.Free, 252) })
	if err := collector.Err(); !apierrors.IsForbidden(err) || collector.HasSynced() {
		t.Errorf("Err is %v, and HasSynced is %v", err, collector.HasSynced())
	}
	if n, known := s.IPv4.Leaked(); known {
		t.Errorf("%d addresses are said to have leaked", n)
	}
}
