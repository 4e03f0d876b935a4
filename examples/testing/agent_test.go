// Package testing_test shows two ways to test code that is built on nodekit.
package testing_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/workqueuectl"
)

// start calls run until the test ends, and waits for it to return.
func start(t *testing.T, run func(context.Context) error) {
	t.Helper()
	result := make(chan error)
	go func() { result <- run(t.Context()) }()
	t.Cleanup(func() { check(t, <-result) })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASilentCheckTurnsUnknown(t *testing.T) {
	nodes := fake.NewClientset(&corev1.Node{Name: "node-1"}).CoreV1().Nodes()
	clk := clocktest.NewFake(time.Now())
	conditions, err := condition.New(nodes, "node-1", condition.Options{Clock: clk})
	check(t, err)
	start(t, conditions.Run)

	check(t, conditions.Set(condition.Condition{Type: "DiskFailing", Status: corev1.ConditionFalse, TTL: time.Minute}))
	clk.Step(time.Minute)
	check(t, conditions.Flush(t.Context()))

	node, err := nodes.Get(t.Context(), "node-1", metav1.GetOptions{})
	check(t, err)
	if got := node.Status.Conditions[0].Status; got != corev1.ConditionUnknown {
		t.Errorf("DiskFailing is %s", got)
	}
}

func TestOneBlipDoesNotFailACheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := fake.NewClientset(&corev1.Node{Name: "node-1"}).CoreV1().Nodes()
		conditions, err := condition.New(nodes, "node-1", condition.Options{})
		check(t, err)
		calls := 0
		check(t, conditions.AddCheck(condition.Check{Type: "DiskFailing", FailAfter: 2, Probe: func(context.Context) error {
			if calls++; calls > 1 {
				return errors.New("sda does not answer")
			}
			return nil
		}}))
		start(t, conditions.Run)

		for _, want := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue} {
			synctest.Sleep(30 * time.Second) // each period brings one more call
			if got, _ := conditions.Get("DiskFailing"); got.Status != want {
				t.Errorf("DiskFailing is %s, want %s", got.Status, want)
			}
		}
	})
}

func TestAKeyOutlastsAnHourOfFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovery := time.Now().Add(time.Hour)
		controller, err := workqueuectl.New("test", func(context.Context, string) (workqueuectl.Result, error) {
			if time.Now().Before(recovery) {
				return workqueuectl.Result{}, errors.New("the backend is down")
			}
			return workqueuectl.Result{}, nil
		}, workqueuectl.Options[string]{})
		check(t, err)
		start(t, controller.Run)

		controller.Add("a")
		check(t, controller.Drain(t.Context()))
		if late := time.Since(recovery); late < 0 || late > time.Minute {
			t.Errorf("done %v after the recovery", late)
		}
	})
}
