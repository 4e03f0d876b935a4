// Everything uses each package of nodekit once.
package main

import (
	"context"
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

func main() {
	ctx, cancel := clock.WithTimeout(context.Background(), clock.Real{}, time.Minute)
	defer cancel()
	frozen, policy := clocktest.NewFake(time.Now()), backoff.Policy{Initial: time.Second, Jitter: backoff.NoJitter}
	fmt.Println("backoff", must(backoff.New[int](backoff.Options{Policy: policy, Clock: frozen})).Next(1))

	hosts, host := must(httpbackoff.New(httpbackoff.Options{Policy: policy, Clock: frozen})), &url.URL{Host: "cluster.example"}
	hosts.UpdateBackoffWithContext(ctx, host, nil, 503)
	fmt.Println("httpbackoff", hosts.CalculateBackoffWithContext(ctx, host))

	check(os.Mkdir("network", 0o700))
	check(os.WriteFile(filepath.Join("network", "10.0.0.2"), []byte("sandbox\r\neth0"), 0o600))
	addresses := must(ipmetrics.New("network", ipmetrics.Options{}))
	go func() { check(addresses.Run(ctx)) }()
	for !addresses.Snapshot().Synced {
		check(clock.Sleep(ctx, clock.Real{}, time.Millisecond))
	}
	fmt.Println("ipmetrics", addresses.Snapshot().IPv4.Used)

	nodes := fake.NewClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}).CoreV1().Nodes()
	conditions := must(condition.New(nodes, "node", condition.Options{}))
	controller := must(workqueuectl.New("kills", func(_ context.Context, record oom.Record) (workqueuectl.Result, error) {
		fmt.Println("oom", record.Pod)
		return workqueuectl.Result{}, conditions.Set(condition.Condition{Type: "Killed", Status: corev1.ConditionTrue})
	}, workqueuectl.Options[oom.Record]{}))
	go func() { check(conditions.Run(ctx)) }()
	go func() { check(controller.Run(ctx)) }()

	kills := must(oom.New(oom.Options{}))
	kills.OnAdd(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1"},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Name: "app", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled"}},
		}}},
	}, false)
	for record := range kills.Records(ctx) {
		controller.Add(record)
		break
	}
	check(controller.Drain(ctx))
	check(conditions.Flush(ctx))
	fmt.Println("condition", must(nodes.Get(ctx, "node", metav1.GetOptions{})).Status.Conditions[0].Status)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
