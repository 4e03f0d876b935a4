package fleet_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var (
	conditionTypes = [...]corev1.NodeConditionType{"DiskFailing", "KernelDeadlock"}
	kubeletReady   = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"}
)

// conditions is a Manager on each Node, and the last values that they were given.
type conditions struct {
	nodes    []string
	managers []*condition.Manager

	mu      sync.Mutex
	want    [][len(conditionTypes)]condition.Condition
	changes int
}

func createNode(ctx context.Context, name string, podCIDRs ...string) error {
	_, err := cluster.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		Name:   name,
		Spec:   corev1.NodeSpec{PodCIDRs: podCIDRs},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{kubeletReady}},
	}, metav1.CreateOptions{})
	return err
}

func newConditions(t *testing.T, tr *traffic, nodes []string) *conditions {
	t.Helper()
	times(t, len(nodes), func(ctx context.Context, i int) error { return createNode(ctx, nodes[i]) })
	c := &conditions{nodes: nodes, want: make([][len(conditionTypes)]condition.Condition, len(nodes))}
	for _, node := range nodes {
		manager, err := condition.New(tr.connect(t, node, 1, int(rest.DefaultQPS)).CoreV1().Nodes(), node, condition.Options{})
		testbed.Check(t, err)
		c.managers = append(c.managers, manager)
	}
	return c
}

func (c *conditions) start(t *testing.T) {
	t.Helper()
	c.changeAll(t)
	for _, manager := range c.managers {
		testbed.Go(t, manager.Run)
	}
}

func (c *conditions) change(context.Context) error {
	return c.set(rand.N(len(c.nodes)), rand.N(len(conditionTypes)))
}

func (c *conditions) changeAll(t *testing.T) {
	t.Helper()
	for node := range c.nodes {
		for typ := range conditionTypes {
			testbed.Check(t, c.set(node, typ))
		}
	}
}

// set states a value that no Node has had before.
func (c *conditions) set(node, typ int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes++
	c.want[node][typ] = condition.Condition{
		Type:    conditionTypes[typ],
		Status:  []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse}[rand.N(2)],
		Reason:  "Checked",
		Message: fmt.Sprint("change ", c.changes),
	}
	return c.managers[node].Set(c.want[node][typ])
}

// check fails unless each Node has its last values beside the kubelet's, and
// its Manager knows of nothing wrong.
func (c *conditions) check(ctx context.Context) error {
	for i, manager := range c.managers {
		if err := manager.Err(); err != nil {
			return fmt.Errorf("%s: %w", c.nodes[i], err)
		}
	}
	list, err := cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	stored := map[string][]corev1.NodeCondition{}
	for _, node := range list.Items {
		stored[node.Name] = node.Status.Conditions
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, node := range c.nodes {
		for _, want := range c.want[i] {
			if !slices.Contains(stored[node], kubeletReady) || !slices.ContainsFunc(stored[node], func(got corev1.NodeCondition) bool {
				return want == condition.Condition{Type: got.Type, Status: got.Status, Reason: got.Reason, Message: got.Message}
			}) {
				return fmt.Errorf("%s has %+v, want Ready and %+v", node, stored[node], want)
			}
		}
	}
	return nil
}
