package condition_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

const (
	disk    = corev1.NodeConditionType("DiskFailing")
	yes, no = corev1.ConditionTrue, corev1.ConditionFalse
)

var (
	// The documented permissions.
	patchStatus = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes/status"}, Verbs: []string{"patch"}}
	watchNodes  = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"watch"}}

	longAgo  = metav1.NewTime(time.Unix(1_500_000_000, 0))
	kubelets = []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: no, Reason: "Enough", LastTransitionTime: longAgo},
		{Type: corev1.NodeDiskPressure, Status: no, Reason: "Enough", LastTransitionTime: longAgo},
		{Type: corev1.NodePIDPressure, Status: no, Reason: "Enough", LastTransitionTime: longAgo},
		{Type: corev1.NodeReady, Status: yes, Reason: "KubeletReady", LastTransitionTime: longAgo},
	}
)

func agent(tb testing.TB) *rest.Config {
	tb.Helper()
	return cluster.User(tb, patchStatus, watchNodes)
}

// A node is a Node as an administrator sees it.
type node struct {
	tb   testing.TB
	name string
}

// newNode creates a Node with the kubelet's conditions.
func newNode(tb testing.TB) node {
	tb.Helper()
	n := node{tb, testbed.Name("node")}
	n.create(kubelets...)
	return n
}

func (n node) create(conditions ...corev1.NodeCondition) {
	n.tb.Helper()
	object := &corev1.Node{Name: n.name, Status: corev1.NodeStatus{Conditions: conditions}}
	_, err := cluster.Client.CoreV1().Nodes().Create(n.tb.Context(), object, metav1.CreateOptions{})
	testbed.Check(n.tb, err)
}

func (n node) destroy() {
	n.tb.Helper()
	testbed.Check(n.tb, cluster.Client.CoreV1().Nodes().Delete(n.tb.Context(), n.name, metav1.DeleteOptions{}))
}

func (n node) get() *corev1.Node {
	n.tb.Helper()
	object, err := cluster.Client.CoreV1().Nodes().Get(n.tb.Context(), n.name, metav1.GetOptions{})
	testbed.Check(n.tb, err)
	return object
}

// patch patches the list of conditions with that JSON.
func (n node) patch(conditions string) *corev1.Node {
	n.tb.Helper()
	object, err := cluster.Client.CoreV1().Nodes().Patch(n.tb.Context(), n.name, types.StrategicMergePatchType,
		[]byte(`{"status":{"conditions":`+conditions+`}}`), metav1.PatchOptions{}, "status")
	testbed.Check(n.tb, err)
	return object
}

// await waits for a status; "" stands for no such condition.
func (n node) await(typ corev1.NodeConditionType, status corev1.ConditionStatus) (got corev1.NodeCondition) {
	n.tb.Helper()
	testbed.Eventually(n.tb, func() error {
		if got = find(n.get(), typ); got.Status != status {
			return fmt.Errorf("%s is %q, want %q", typ, got.Status, status)
		}
		return nil
	})
	return got
}

func (n node) wantOnlyTheKubelets() {
	n.tb.Helper()
	if got := n.get().Status.Conditions; !slices.Equal(got, kubelets) {
		n.tb.Errorf("the Node has %+v", got)
	}
}

func (n node) manage(config *rest.Config, opts condition.Options) (m *condition.Manager, stop func()) {
	n.tb.Helper()
	m, err := condition.New(testbed.NewClient(n.tb, config).CoreV1().Nodes(), n.name, opts)
	testbed.Check(n.tb, err)
	return m, testbed.Go(n.tb, m.Run)
}

// damages are the ways in which the Node loses a DiskFailing that was True.
var damages = []struct {
	name string
	do   func(node)
}{
	{"overwrite", func(n node) { n.patch(`[{"type":"DiskFailing","status":"False"}]`) }},
	{"deletion", func(n node) { n.patch(`[{"type":"DiskFailing","$patch":"delete"}]`) }},
	{"recreation", func(n node) { n.destroy(); n.create(kubelets...) }},
}

func find(node *corev1.Node, typ corev1.NodeConditionType) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == typ {
			return c
		}
	}
	return corev1.NodeCondition{}
}

func order(node *corev1.Node) (all []corev1.NodeConditionType) {
	for _, c := range node.Status.Conditions {
		all = append(all, c.Type)
	}
	return all
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}
