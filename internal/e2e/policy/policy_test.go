package policy_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestNodeagent(t *testing.T) {
	kustomize(t, base)
	testPolicy(t, "nodekit-nodeagent", "nodeagent")
}

func TestHealthcheck(t *testing.T) {
	cluster.Apply(t, "examples/healthcheck/rbac.yaml")
	cluster.Apply(t, "examples/healthcheck/policy.yaml")
	testPolicy(t, "kube-system", "healthcheck")
}

const (
	setCondition = `{"status":{"conditions":[{"type":"DiskFailing","status":"True"}]}}`
	setLabel     = `{"metadata":{"labels":{"pool":"trusted"}}}`

	onlyConditions = "only the Node's conditions"
	notTheKubelets = "the kubelet's conditions"
)

func testPolicy(t *testing.T, namespace, account string) {
	t.Helper()
	own, other := newNode(t, registeredNode()), newNode(t, registeredNode())
	pod := cluster.PodOnNode(t, namespace, account, own)
	// The role and the policy each take a moment to apply.
	testbed.Eventually(t, func() error { return refused(patchStatus(t, pod, other, "{}"), "only its own Node, "+own) })

	for name, c := range map[string]struct{ patch, refusal string }{
		"a label":              {setLabel, onlyConditions},
		"no labels":            {`{"metadata":{"labels":null}}`, onlyConditions},
		"a first annotation":   {`{"metadata":{"annotations":{"a":"b"}}}`, onlyConditions},
		"a finalizer":          {`{"metadata":{"finalizers":["example.com/keep"]}}`, onlyConditions},
		"an owner":             {`{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"gone","uid":"1"}]}}`, onlyConditions},
		"the capacity":         {`{"status":{"capacity":{"cpu":"999"}}}`, onlyConditions},
		"an address":           {`{"status":{"addresses":[{"type":"InternalIP","address":"192.0.2.66"}]}}`, onlyConditions},
		"the kubelet's port":   {`{"status":{"daemonEndpoints":{"kubeletEndpoint":{"Port":1}}}}`, onlyConditions},
		"a condition and more": {`{"status":{"conditions":[{"type":"DiskFailing","status":"True"}],"capacity":null}}`, onlyConditions},
		"Ready":                {`{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`, notTheKubelets},
		"a new DiskPressure":   {`{"status":{"conditions":[{"type":"DiskPressure","status":"True"}]}}`, notTheKubelets},
		"no conditions":        {`{"status":{"conditions":null}}`, notTheKubelets},
	} {
		t.Run("may not write "+name, func(t *testing.T) { testbed.Check(t, refused(patchStatus(t, pod, own, c.patch), c.refusal)) })
	}
	t.Run("may not write another Node's condition", func(t *testing.T) {
		testbed.Check(t, refused(patchStatus(t, pod, other, setCondition), "only its own Node"))
	})
	t.Run("may not write with a token that names no node", func(t *testing.T) {
		testbed.Check(t, refused(patchStatus(t, cluster.ServiceAccount(t, namespace, account), own, setCondition), "names no node"))
	})
	t.Run("cannot reach the spec through the status", func(t *testing.T) {
		testbed.Check(t, patchStatus(t, pod, own, `{"spec":{"unschedulable":true}}`))
		if getNode(t, own).Spec.Unschedulable {
			t.Error("the Node was cordoned")
		}
	})
	t.Run("leaves other users alone", func(t *testing.T) { testbed.Check(t, patchStatus(t, cluster.Config, other, setLabel)) })
	t.Run("lets a Manager work", func(t *testing.T) { setAndRemove(t, pod, own) })
	t.Run("lets a Manager work on a Node with no status yet", func(t *testing.T) {
		bare := newNode(t, &corev1.Node{})
		setAndRemove(t, cluster.PodOnNode(t, namespace, account, bare), bare)
	})
}

func setAndRemove(t *testing.T, config *rest.Config, node string) {
	t.Helper()
	manager, err := condition.New(testbed.NewClient(t, config).CoreV1().Nodes(), node, condition.Options{})
	testbed.Check(t, err)
	testbed.Go(t, manager.Run)
	before := len(getNode(t, node).Status.Conditions)
	await := func(want int) {
		testbed.Eventually(t, func() error {
			if got := getNode(t, node).Status.Conditions; len(got) != want {
				return fmt.Errorf("the Node has %v, and the Manager says: %w", got, manager.Err())
			}
			return nil
		})
	}
	testbed.Check(t, manager.Set(condition.Condition{Type: "DiskFailing", Status: corev1.ConditionTrue, Reason: "Errors"}))
	await(before + 1)
	testbed.Check(t, manager.Remove("DiskFailing"))
	await(before)
}

func registeredNode() *corev1.Node {
	return &corev1.Node{
		Labels: map[string]string{"pool": "default"},
		Status: corev1.NodeStatus{
			Capacity:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
		},
	}
}

func newNode(t *testing.T, node *corev1.Node) string {
	t.Helper()
	node.Name = testbed.Name("node")
	_, err := cluster.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	testbed.Check(t, err)
	return node.Name
}

func getNode(t *testing.T, name string) *corev1.Node {
	t.Helper()
	node, err := cluster.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	testbed.Check(t, err)
	return node
}

func patchStatus(t *testing.T, config *rest.Config, node, patch string) error {
	t.Helper()
	_, err := testbed.NewClient(t, config).CoreV1().Nodes().Patch(t.Context(), node, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	return err
}

// refused returns nil if err is the policy's refusal, for that reason.
func refused(err error, reason string) error {
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), reason) {
		return nil
	}
	return fmt.Errorf("want a refusal that says %q, got: %w", reason, err)
}
