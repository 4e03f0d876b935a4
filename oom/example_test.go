package oom_test

import (
	"context"
	"fmt"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"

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

// A controller that has informers adds the Observer to them.
func Example_informers() {
	clientset := newClientset()
	observer, err := oom.New(oom.Options{Since: time.Now().Add(-time.Hour)})
	if err != nil {
		log.Fatal(err)
	}

	pods := informers.NewSharedInformerFactory(clientset, 0)
	events := informers.NewSharedInformerFactoryWithOptions(clientset, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = oom.EventSelector }))
	if _, err := pods.Core().V1().Pods().Informer().AddEventHandler(observer); err != nil {
		log.Fatal(err)
	}
	if _, err := events.Core().V1().Events().Informer().AddEventHandler(observer); err != nil {
		log.Fatal(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	pods.Start(ctx.Done())
	events.Start(ctx.Done())
	for record := range observer.Records(ctx) {
		fmt.Println(record.Kind, record.OwnerKind, record.OwnerName)
		break
	}
	stop()
	pods.Shutdown()
	events.Shutdown()
	// Output: OOMKilled ReplicaSet web
}
