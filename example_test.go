package nodekit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/oom"
)

// reportKills keeps the last OOM kill in a condition of the Node, until ctx ends.
func reportKills(ctx context.Context, client kubernetes.Interface, node string, changed func(old, cur condition.Condition)) error {
	pods, podsErr := nodekit.WatchPods(client.CoreV1().Pods(""), node, nodekit.WatchOptions{})
	kills, killsErr := oom.New(oom.Options{Since: time.Now().Add(-time.Hour)})
	conditions, err := condition.New(client.CoreV1().Nodes(), node, condition.Options{OnTransition: changed})
	if err := errors.Join(podsErr, killsErr, err); err != nil {
		return err
	}
	observe := func(ctx context.Context) error { return kills.RunFrom(ctx, oom.Scope{Node: node}, pods) }
	report := func(ctx context.Context) (err error) {
		for record := range kills.Records(ctx) {
			err = errors.Join(err, conditions.Set(condition.Condition{Type: "OOMKilled", Status: corev1.ConditionTrue, Message: record.Pod}))
		}
		return err
	}

	group, err := nodekit.NewGroup([]nodekit.Part{
		{Name: "pods", Run: pods.Run, Err: pods.Err},
		{Name: "kills", Run: observe, Err: kills.Err},
		{Name: "report", Run: report},
		{Name: "conditions", Run: conditions.Run, Err: conditions.Err},
	}, nodekit.Options{})
	if err != nil {
		return err
	}
	return group.Run(ctx) // serve group.Err() as the readiness probe
}

func ExampleGroup() {
	killed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, FinishedAt: metav1.Now()}}
	client := fake.NewClientset(&corev1.Node{Name: "node-a"}, &corev1.Pod{
		Namespace: "shop", Name: "web", Spec: corev1.PodSpec{NodeName: "node-a"},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: killed}}},
	})
	ctx, stop := context.WithCancel(context.Background())
	err := reportKills(ctx, client, "node-a", func(_, cur condition.Condition) {
		fmt.Println(cur.Type, cur.Status, cur.Message)
		stop()
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: OOMKilled True web
}
