package workqueuectl_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/workqueuectl"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// background runs a controller until stop is called.
func background(run func(context.Context) error) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { check(run(ctx)) })
	return ctx, func() {
		cancel()
		running.Wait()
	}
}

func Example() {
	greet := func(_ context.Context, name string) (workqueuectl.Result, error) {
		fmt.Println("hello,", name)
		return workqueuectl.Result{}, nil
	}
	controller, err := workqueuectl.New("greeter", greet, workqueuectl.Options[string]{})
	check(err)
	controller.Add("node-a")
	controller.Add("node-b")
	controller.Add("node-a") // merges with the first

	ctx, stop := background(controller.Run)
	defer stop()
	check(controller.Drain(ctx))
	// Output:
	// hello, node-a
	// hello, node-b
}

func ExampleOptions() {
	upload := func(context.Context, string) (workqueuectl.Result, error) {
		return workqueuectl.Result{}, errors.New("disk full")
	}
	controller, err := workqueuectl.New("uploader", upload, workqueuectl.Options[string]{
		Workers:     4,
		Retry:       backoff.Policy{Initial: time.Millisecond},
		MaxAttempts: 3,
		OnDrop:      func(file string, err error) { fmt.Println("gave up on", file+":", err) },
	})
	check(err)
	ctx, stop := background(controller.Run)
	defer stop()

	controller.Add("core.1")
	check(controller.Drain(ctx))
	// Output: gave up on core.1: disk full
}

// A quota of five calls a second, of which ten may come at once.
func ExampleRate() {
	resize := func(_ context.Context, disk string) (workqueuectl.Result, error) {
		fmt.Println("resizing", disk)
		return workqueuectl.Result{}, nil
	}
	opts := workqueuectl.Options[string]{Workers: 4, Rate: workqueuectl.Rate{PerSecond: 5, Burst: 10}}
	controller, err := workqueuectl.New("resizer", resize, opts)
	check(err)
	controller.Add("disk-a")
	fmt.Println(controller.Len(), "waiting")

	ctx, stop := background(controller.Run)
	defer stop()
	check(controller.Drain(ctx))
	// Output:
	// 1 waiting
	// resizing disk-a
}

// After a step of a fake clock, Drain waits for what has fallen due.
func ExampleController_AddAfter() {
	clock := clocktest.NewFake(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))
	renew := func(_ context.Context, key string) (workqueuectl.Result, error) {
		fmt.Println("renewing", key, "at", clock.Now().Format(time.Kitchen))
		return workqueuectl.Result{}, nil
	}
	controller, err := workqueuectl.New("renewer", renew, workqueuectl.Options[string]{Clock: clock})
	check(err)
	ctx, stop := background(controller.Run)
	defer stop()

	controller.AddAfter("token", time.Hour)
	fmt.Println(controller.Status("token").State)
	clock.Step(time.Hour)
	check(controller.Drain(ctx))
	// Output:
	// Waiting
	// renewing token at 1:00PM
}

func ExampleWatchOwned() {
	client := fake.NewClientset(&corev1.Pod{
		Namespace: "shop", Name: "web-x7k2p",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", Controller: new(true)}}})
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	replicaSets, pods := factory.Apps().V1().ReplicaSets().Informer(), factory.Core().V1().Pods().Informer()
	reconciled := make(chan cache.ObjectName)
	reconcile := func(_ context.Context, key cache.ObjectName) (workqueuectl.Result, error) {
		reconciled <- key
		return workqueuectl.Result{}, nil
	}

	controller, err := workqueuectl.New("replicas", reconcile, workqueuectl.Options[cache.ObjectName]{Workers: 4})
	check(err)
	check(workqueuectl.WatchSelf(controller, replicaSets, workqueuectl.GenerationChanged))
	check(workqueuectl.WatchOwned(controller, pods, workqueuectl.Owner{Group: "apps", Kind: "ReplicaSet"}))

	ctx, stop := background(controller.Run)
	defer stop()
	factory.Start(ctx.Done())
	fmt.Println(<-reconciled)
	// Output: shop/web
}

func ExampleForObjects() {
	client := fake.NewClientset(&corev1.Node{Name: "node-a"})
	factory := informers.NewSharedInformerFactory(client, 0)
	defer factory.Shutdown()
	nodes := factory.Core().V1().Nodes().Informer()
	news := make(chan string)

	controller, err := workqueuectl.ForObjects("routes", nodes, workqueuectl.Handler[*corev1.Node]{
		Created: func(_ context.Context, node *corev1.Node) error {
			news <- "add a route to " + node.Name
			return nil
		},
		Deleted: func(_ context.Context, last *corev1.Node) error {
			news <- "remove the route to " + last.Name
			return nil
		},
	}, workqueuectl.Options[cache.ObjectName]{})
	check(err)

	ctx, stop := background(controller.Run)
	defer stop()
	factory.Start(ctx.Done())
	fmt.Println(<-news)
	// Output: add a route to node-a
}
