package oom_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

// A node is an Observer with both sources, in a bubble.
type node struct {
	*oom.Observer
	t        *testing.T
	client   *fake.Clientset
	log      *oomcase.KernelLog
	registry *prometheus.Registry
	logs     testkit.Logs
	stop     func() error
}

// boot is a day before the time at which every bubble starts.
var boot = time.Date(1999, 12, 31, 0, 0, 0, 0, time.UTC)

func newNode(t *testing.T, objects ...runtime.Object) *node {
	t.Helper()
	return &node{t: t, client: fake.NewSimpleClientset(objects...), log: oomcase.NewKernelLog(boot), registry: prometheus.NewPedanticRegistry()}
}

func (n *node) run(opts oom.Options, scope oom.Scope) *node {
	opts.Kernel, opts.Registerer = n.log, n.registry
	n.Observer = newObserver(n.t, opts)
	n.stop = testkit.Start(n.logs.Context(n.t.Context()), n.t, func(ctx context.Context) error { return n.Run(ctx, n.client.CoreV1(), scope) })
	synctest.Wait()
	return n
}

// onNode runs test with the running pod "a".
func onNode(t *testing.T, test func(t *testing.T, n *node, pod *corev1.Pod)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		pod := newPod("a")
		test(t, newNode(t, pod).run(oom.Options{}, oom.Scope{}), pod)
	})
}

func (n *node) print(messages ...string) {
	n.log.Print(time.Now(), messages...)
	synctest.Wait()
}

func (n *node) update(pod *corev1.Pod) { applyStep(n.t, n.client, oomcase.Step{Pod: pod}) }
func (n *node) delete(pod *corev1.Pod) {
	applyStep(n.t, n.client, oomcase.Step{Op: "delete", Pod: pod})
}

// after returns the records that there are once d has passed.
func (n *node) after(d time.Duration) []oom.Record {
	synctest.Sleep(d)
	return drain(n.Observer)
}

func (n *node) unreported(reason string) float64 {
	return testkit.Metrics(n.t, n.registry)[`nodekit_oom_kernel_kills_unreported_total{reason="`+reason+`"}`]
}

// ended returns a copy of pod whose first container has just ended in that way.
func ended(pod *corev1.Pod, reason string, exitCode int32) *corev1.Pod {
	pod = oomcase.Killed(pod, time.Now().Truncate(time.Second))
	app(pod).State.Terminated.Reason, app(pod).State.Terminated.ExitCode = reason, exitCode
	return pod
}

// starting returns a copy of pod in which no container has an ID yet.
func starting(pod *corev1.Pod, moreContainers ...string) *corev1.Pod {
	pod = pod.DeepCopy()
	*app(pod) = corev1.ContainerStatus{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}}
	for _, name := range moreContainers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name})
	}
	return pod
}

// withContainers returns a copy of pod that has that many running containers.
func withContainers(pod *corev1.Pod, count int) *corev1.Pod {
	pod = pod.DeepCopy()
	for _, name := range numbers(count)[1:] {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name})
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses,
			corev1.ContainerStatus{Name: name, ContainerID: "containerd://" + name, State: app(pod).State})
	}
	return pod
}

func kindsOf(records []oom.Record) string {
	var kinds []string
	for _, record := range records {
		kinds = append(kinds, string(record.Kind))
	}
	return strings.Join(kinds, " ")
}
