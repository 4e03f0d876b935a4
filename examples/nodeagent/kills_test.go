package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

func TestARestartNeverShowsASickNodeAsHealthy(t *testing.T) {
	for _, c := range []struct {
		stored corev1.ConditionStatus
		kills  int // of one container, just before the start
		want   []string
	}{
		{corev1.ConditionTrue, 5, []string{"False after 10m"}},
		{corev1.ConditionTrue, 0, []string{"False after 10m"}}, // the pod may be gone
		{corev1.ConditionFalse, 3, []string{"Unknown after 0m", "False after 10m"}},
		{corev1.ConditionFalse, 2, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			pod := oomcase.Pod("shop", "web")
			for range c.kills {
				pod = oomcase.Restarted(pod, time.Now())
			}
			stored := corev1.NodeCondition{Type: frequentOOMKills, Status: c.stored, LastTransitionTime: metav1.Now()}
			client := fake.NewSimpleClientset(pod, &corev1.Node{Name: pod.Spec.NodeName, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{stored}}})
			var got []string
			began := time.Now()
			stop := startCounter(t, client, pod.Spec.NodeName, func(_, cur condition.Condition) {
				got = append(got, fmt.Sprintf("%s after %.0fm", cur.Status, time.Since(began).Minutes()))
			})
			synctest.Sleep(time.Hour)
			testkit.Check(t, stop())
			if !slices.Equal(got, c.want) {
				t.Errorf("a Node with %s and %d kills became %q, want %q", c.stored, c.kills, got, c.want)
			}
		})
	}
}

func startCounter(t *testing.T, client *fake.Clientset, node string, onTransition func(_, _ condition.Condition)) (stop func() error) {
	t.Helper()
	pods, podsErr := nodekit.WatchPods(client.CoreV1().Pods(""), node, nodekit.WatchOptions{})
	kills, killsErr := oom.New(oom.Options{Since: time.Now().Add(-killWindow)})
	events, eventsErr := workqueuectl.New("events", eventWriter(client.CoreV1()), workqueuectl.Options[oom.Record]{})
	conditions, err := condition.New(client.CoreV1().Nodes(), node, condition.Options{OnTransition: onTransition})
	testkit.Check(t, errors.Join(podsErr, killsErr, eventsErr, err))
	counter, err := newKillCounter(kills, pods, events, conditions)
	testkit.Check(t, err)
	group, err := nodekit.NewGroup([]nodekit.Part{
		{Name: "pods", Run: pods.Run},
		{Name: "kills", Run: func(ctx context.Context) error { return kills.RunFrom(ctx, oom.Scope{Node: node}, pods) }},
		{Name: "count", Run: counter.run},
		{Name: "conditions", Run: conditions.Run},
	}, nodekit.Options{})
	testkit.Check(t, err)
	return testkit.Start(new(testkit.Logs).Context(t.Context()), t, group.Run)
}
