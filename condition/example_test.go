package condition_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
)

func Example() {
	client := fake.NewClientset(&corev1.Node{Name: "node-1"})
	ctx, stop := context.WithCancel(context.Background())

	conditions, err := condition.New(client.CoreV1().Nodes(), "node-1", condition.Options{})
	if err != nil {
		log.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- conditions.Run(ctx) }()

	err = conditions.Set(condition.Condition{
		Type:    "DiskFailing",
		Status:  corev1.ConditionTrue,
		Reason:  "BadSectors",
		Message: "sda has 12 bad sectors",
	})
	if err != nil {
		log.Fatal(err)
	}

	stop() // Run stores what is pending before it returns
	if err := <-done; err != nil {
		log.Fatal(err)
	}

	node, err := client.CoreV1().Nodes().Get(context.Background(), "node-1", metav1.GetOptions{})
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range node.Status.Conditions {
		fmt.Println(c.Type, c.Status, c.Message)
	}
	// Output: DiskFailing True sda has 12 bad sectors
}

func ExampleManager_AddCheck() {
	client := fake.NewClientset(&corev1.Node{Name: "node-1"})
	ctx, stop := context.WithCancel(context.Background())
	testDisk := func(context.Context) error { return errors.New("sda has 12 bad sectors") }

	conditions, err := condition.New(client.CoreV1().Nodes(), "node-1", condition.Options{
		OnTransition: func(_, cur condition.Condition) {
			fmt.Println(cur.Type, cur.Status, cur.Reason, cur.Message)
			stop()
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	err = conditions.AddCheck(condition.Check{
		Type:   "DiskFailing",
		Probe:  testDisk, // nil is healthy, and an error's text becomes the message
		Reason: "BadSectors",
		Every:  time.Minute,
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := conditions.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output: DiskFailing True BadSectors sda has 12 bad sectors
}

// After a restart, a node that was sick stays so until the new process knows better.
func ExampleManager_Adopt() {
	client := fake.NewClientset(&corev1.Node{Name: "node-1", Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: "KernelDeadlock", Status: corev1.ConditionTrue}},
	}})
	conditions, err := condition.New(client.CoreV1().Nodes(), "node-1", condition.Options{})
	if err != nil {
		log.Fatal(err)
	}
	err = conditions.Adopt(condition.Condition{Type: "KernelDeadlock", Status: corev1.ConditionFalse, Reason: "NoDeadlock"})
	if err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	stop()
	if err := conditions.Run(ctx); err != nil {
		log.Fatal(err)
	}
	c, _ := conditions.Get("KernelDeadlock")
	fmt.Println(c.Status)
	// Output: True
}

// A TTL keeps a checker that has hung from vouching for the node for ever.
func ExampleCondition_ttl() {
	clock := clocktest.NewFake(time.Now())
	conditions, err := condition.New(fake.NewClientset().CoreV1().Nodes(), "node-1", condition.Options{Clock: clock})
	if err != nil {
		log.Fatal(err)
	}
	err = conditions.Set(condition.Condition{Type: "DiskFailing", Status: corev1.ConditionFalse, TTL: time.Minute})
	if err != nil {
		log.Fatal(err)
	}

	clock.Step(time.Minute)
	c, _ := conditions.Get("DiskFailing")
	fmt.Println(c.Status, c.Reason, c.Message)
	// Output: Unknown TTLExpired No report for 1m0s
}

func ExampleOptions_onTransition() {
	client := fake.NewClientset(&corev1.Node{Name: "node-1"})
	conditions, err := condition.New(client.CoreV1().Nodes(), "node-1", condition.Options{
		OnTransition: func(old, cur condition.Condition) {
			fmt.Printf("%s: %q to %q\n", cur.Type, old.Status, cur.Status)
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, status := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionFalse, corev1.ConditionTrue} {
		if err := conditions.Set(condition.Condition{Type: "DiskFailing", Status: status}); err != nil {
			log.Fatal(err)
		}
	}

	ctx, stop := context.WithCancel(context.Background())
	stop()
	if err := conditions.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// DiskFailing: "" to "False"
	// DiskFailing: "False" to "True"
}

// A Manager logs to the logger in the context of Run.
func ExampleManager_Run_slog() {
	conditions, err := condition.New(fake.NewClientset().CoreV1().Nodes(), "node-1", condition.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	ctx = klog.NewContext(ctx, logr.FromSlogHandler(slog.Default().Handler()))
	err = conditions.Run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
