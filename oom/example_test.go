package oom_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

// newClientset stands in for a cluster in which a container was just killed.
func newClientset() kubernetes.Interface {
	return fake.NewSimpleClientset(oomcase.Restarted(oomcase.Pod("shop", "web-0"), time.Now()))
}

// An agent with no informers has the Observer follow the pods of its node.
func ExampleObserver_Run() {
	watchNode := func(ctx context.Context, clientset kubernetes.Interface, handle func(oom.Record)) error {
		observer, err := oom.New(oom.Options{Since: time.Now().Add(-time.Hour)})
		if err != nil {
			return err
		}
		result := make(chan error, 1)
		go func() { result <- observer.Run(ctx, clientset.CoreV1(), oom.Scope{Node: "node-a"}) }()

		// This loop ends when Run has returned.
		for record := range observer.Records(context.WithoutCancel(ctx)) {
			handle(record)
		}
		return <-result
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	fmt.Println(watchNode(ctx, newClientset(), func(record oom.Record) {
		fmt.Println(record.Kind, record.Pod, record.Container, record.LimitBytes)
		stop()
	}))
	// Output:
	// OOMKilled web-0 app 134217728
	// <nil>
}

// A controller that has informers shares them with the Observer.
func ExampleObserver_RunFrom() {
	clientset := newClientset()
	ctx, stop := context.WithCancel(context.Background())
	ctx = klog.NewContext(ctx, logr.FromSlogHandler(slog.Default().Handler()))
	observer, err := oom.New(oom.Options{Since: time.Now().Add(-time.Hour)})
	if err != nil {
		log.Fatal(err)
	}
	result := make(chan error, 1)

	events := func(selector string) oom.Informer {
		informer := coreinformers.NewFilteredEventInformer(clientset, metav1.NamespaceAll, 0, nil,
			func(o *metav1.ListOptions) { o.FieldSelector = selector })
		go informer.RunWithContext(ctx)
		return informer
	}
	factory := informers.NewSharedInformerFactory(clientset, 0)
	pods := factory.Core().V1().Pods().Informer()
	factory.Start(ctx.Done())
	go func() {
		result <- observer.RunFrom(ctx, oom.Scope{}, pods, events(oom.EventSelector), events(oom.SandboxEventSelector))
	}()

	for record := range observer.Records(ctx) {
		fmt.Println(record.Kind, record.OwnerKind, record.OwnerName)
		break
	}
	stop()
	fmt.Println(<-result)
	factory.Shutdown()
	// Output:
	// OOMKilled ReplicaSet web
	// <nil>
}

// An Observer can also be the handler of an informer. It then has no health.
func Example_handler() {
	observer, err := oom.New(oom.Options{Since: time.Now().Add(-time.Hour)})
	if err != nil {
		log.Fatal(err)
	}
	factory := informers.NewSharedInformerFactory(newClientset(), 0)
	if _, err := factory.Core().V1().Pods().Informer().AddEventHandler(observer); err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	factory.Start(ctx.Done())
	for record := range observer.Records(ctx) {
		fmt.Println(record.Kind, record.Pod)
		break
	}
	stop()
	factory.Shutdown()
	// Output: OOMKilled web-0
}

// An agent on a node adds the kernel's log.
func ExamplePollKernelLog() {
	kernel, err := oom.PollKernelLog(250 * time.Millisecond) // or oom.OpenKernelLog("/dev/kmsg")
	if err != nil {
		log.Fatal(err)
	}
	observer, err := oom.New(oom.Options{Kernel: kernel})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	go func() {
		for record := range observer.Records(ctx) {
			fmt.Printf("%s: %q in %s/%s\n", record.Kind, record.Process, record.Pod, record.Container)
		}
	}()
	log.Print(observer.Run(ctx, newClientset().CoreV1(), oom.Scope{Node: "node-a"}))
}
