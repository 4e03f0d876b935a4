// This suite blinds the parts' watches in ways that give no error.
package blind_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

const podRange = "10.244.7.0/24"

// A node has every part that watches, behind one proxy. With shared set, they are fed
// by one Watch of the Node and one of its pods.
type node struct {
	*testing.T
	name, namespace string
	shared          bool
	network         *testbed.Network
	proxy           *testbed.Proxy
	pods            []*corev1.Pod

	conditions *condition.Manager
	kills      *oom.Observer
	addresses  *ipmetrics.Collector

	mu      sync.Mutex
	records []oom.Record
}

// newNodes returns a node of each kind, with one pod each. Nothing runs yet.
func newNodes(t *testing.T) (nodes []*node) {
	t.Helper()
	for _, shared := range []bool{false, true} {
		n := &node{
			T: t, name: testbed.Name("node"), namespace: cluster.Namespace(t), shared: shared,
			network: testbed.NewNetwork(t, t.TempDir(), "pods", testbed.Range{Subnet: podRange}),
		}
		n.proxy = testbed.NewProxy(t, cluster.User(t,
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes", "pods", "events"}, Verbs: []string{"list", "watch"}},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes/status"}, Verbs: []string{"patch"}}))
		_, err := cluster.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{Name: n.name, Spec: corev1.NodeSpec{PodCIDRs: []string{podRange}}}, metav1.CreateOptions{})
		testbed.Check(t, err)
		n.startPod()
		nodes = append(nodes, n)
	}
	return nodes
}

func (n *node) run(c clock.Clock) {
	n.Helper()
	core := testbed.NewClient(n, n.proxy.Config).CoreV1()
	conditionOptions := condition.Options{Clock: c, Heartbeat: -1} // or a heartbeat would do the watch's work
	addressOptions := ipmetrics.Options{Clock: c, NodeName: n.name, DetectLeaks: true, Client: core}
	observe := func(ctx context.Context) error { return n.kills.Run(ctx, core, oom.Scope{Namespace: n.namespace}) }
	var parts []nodekit.Part
	if n.shared {
		node, err := nodekit.WatchNode(core.Nodes(), n.name, nodekit.WatchOptions{Clock: c})
		testbed.Check(n, err)
		pods, err := nodekit.WatchPods(core.Pods(""), n.name, nodekit.WatchOptions{Clock: c})
		testbed.Check(n, err)
		conditionOptions.Informer, addressOptions.Client, addressOptions.Nodes, addressOptions.Pods = node, nil, node, pods
		observe = func(ctx context.Context) error { return n.kills.RunFrom(ctx, oom.Scope{Node: n.name}, pods) }
		parts = []nodekit.Part{{Name: "node", Run: node.Run}, {Name: "pods", Run: pods.Run}}
	}
	var err error
	n.conditions, err = condition.New(core.Nodes(), n.name, conditionOptions)
	testbed.Check(n, err)
	testbed.Check(n, n.conditions.Set(condition.Condition{Type: "DiskFailing", Status: corev1.ConditionTrue}))
	n.kills, err = oom.New(oom.Options{Clock: c})
	testbed.Check(n, err)
	n.addresses, err = ipmetrics.New(n.network.Dir, addressOptions)
	testbed.Check(n, err)

	group, err := nodekit.NewGroup(append(parts,
		nodekit.Part{Name: "kills", Run: observe}, nodekit.Part{Name: "records", Run: n.collect},
		nodekit.Part{Name: "addresses", Run: n.addresses.Run}, nodekit.Part{Name: "conditions", Run: n.conditions.Run},
	), nodekit.Options{})
	testbed.Check(n, err)
	testbed.Go(n, group.Run)
	testbed.Eventually(n, func() error { return errors.Join(n.problems(), n.checkCondition(), n.checkAddresses()) })
}

func (n *node) collect(ctx context.Context) error {
	for record := range n.kills.Records(ctx) {
		n.mu.Lock()
		n.records = append(n.records, record)
		n.mu.Unlock()
	}
	return nil
}

func (n *node) problems() error {
	return errors.Join(n.conditions.Err(), n.kills.Err(), n.addresses.Err())
}

func (n *node) startPod() {
	n.Helper()
	pod := oomcase.Pod(n.namespace, fmt.Sprint("pod-", len(n.pods)))
	addrs, err := n.network.Add(n.Context(), pod.Name, "eth0")
	testbed.Check(n, err)
	pod.UID, pod.Spec.NodeName = "", n.name
	created, err := cluster.Client.CoreV1().Pods(n.namespace).Create(n.Context(), pod, metav1.CreateOptions{})
	testbed.Check(n, err)
	pod.UID, pod.Status.QOSClass, pod.Status.Phase, pod.Status.PodIP = created.UID, created.Status.QOSClass, corev1.PodRunning, addrs[0].String()
	n.pods = append(n.pods, pod)
	n.writeStatus(pod)
}

func (n *node) writeStatus(pod *corev1.Pod) {
	n.Helper()
	_, err := cluster.Client.CoreV1().Pods(n.namespace).UpdateStatus(n.Context(), pod, metav1.UpdateOptions{})
	testbed.Check(n, err)
}

// changeEverything gives each part something that it can learn only from a watch or a list.
func (n *node) changeEverything() {
	n.Helper()
	n.writeStatus(oomcase.Restarted(n.pods[0], time.Now()))
	if !n.shared {
		_, err := cluster.Client.CoreV1().Events(n.namespace).Create(n.Context(), oomcase.Event(n.pods[0], time.Now()), metav1.CreateOptions{})
		testbed.Check(n, err)
	}
	n.startPod()
	_, err := cluster.Client.CoreV1().Nodes().PatchStatus(n.Context(), n.name, []byte(`{"status":{"conditions":[{"type":"DiskFailing","status":"False"}]}}`))
	testbed.Check(n, err)
}

// touch moves the resource versions of the Node, a pod and the Events on.
func (n *node) touch() {
	n.Helper()
	core, patch := cluster.Client.CoreV1(), fmt.Appendf(nil, `{"metadata":{"annotations":{"touched":%q}}}`, testbed.Name("at"))
	_, err := core.Nodes().Patch(n.Context(), n.name, types.MergePatchType, patch, metav1.PatchOptions{})
	testbed.Check(n, err)
	_, err = core.Pods(n.namespace).Patch(n.Context(), n.pods[0].Name, types.MergePatchType, patch, metav1.PatchOptions{})
	testbed.Check(n, err)
	event := oomcase.Event(n.pods[0], time.Now())
	event.Name, event.Annotations["starved_resource"], event.Message = testbed.Name("disk"), "ephemeral-storage", "The disk is full."
	_, err = core.Events(n.namespace).Create(n.Context(), event, metav1.CreateOptions{})
	testbed.Check(n, err)
}

func (n *node) checkRecords() error {
	want := []oom.Kind{oom.Evicted, oom.Killed}
	if n.shared {
		want = want[1:]
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	var got []oom.Kind
	for _, record := range n.records {
		got = append(got, record.Kind)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		return fmt.Errorf("shared=%t: got the records %v, want %v", n.shared, got, want)
	}
	return nil
}

func (n *node) checkCondition() error {
	stored, err := cluster.Client.CoreV1().Nodes().Get(n.Context(), n.name, metav1.GetOptions{})
	if err == nil && (len(stored.Status.Conditions) != 1 || stored.Status.Conditions[0].Status != corev1.ConditionTrue) {
		err = fmt.Errorf("shared=%t: the Node has %v", n.shared, stored.Status.Conditions)
	}
	return err
}

func (n *node) checkAddresses() error {
	usage := n.addresses.Snapshot().IPv4
	if leaked, known := usage.Leaked(); !known || leaked != 0 || usage.Used != uint64(len(n.pods)) {
		return fmt.Errorf("shared=%t: got %+v, want an address for each of %d pods, and none leaked", n.shared, usage, len(n.pods))
	}
	return nil
}
