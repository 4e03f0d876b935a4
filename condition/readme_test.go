package condition_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/condition"
)

func reportBadDisk(ctx context.Context, client kubernetes.Interface, node string) error {
	conditions, err := condition.New(client.CoreV1().Nodes(), node, condition.Options{})
	if err != nil {
		return err
	}
	if err := conditions.Set(condition.Condition{Type: "DiskFailing", Status: corev1.ConditionTrue}); err != nil {
		return err
	}
	return conditions.Run(ctx) // writes it at once, and keeps it in place until ctx ends
}

func TestTheREADMEsExampleSetsItsCondition(t *testing.T) {
	client := fake.NewClientset(&corev1.Node{Name: "node-1"})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := reportBadDisk(ended, client, "node-1"); err != nil {
		t.Fatal(err)
	}
	if node, err := client.CoreV1().Nodes().Get(t.Context(), "node-1", metav1.GetOptions{}); err != nil || len(node.Status.Conditions) != 1 {
		t.Errorf("got %v and %v", node, err)
	}
}
