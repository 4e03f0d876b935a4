package oom_test

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// baseline is written here to work as the Vertical Pod Autoscaler's observer
// does, which is not available as a module. It pairs each status with a copy of
// its predecessor, compares restart counts, remembers nothing, and sends on a
// channel of 5,000. It does less than package oom, and would fail its cases.
type baseline chan finding

type finding struct {
	time                      time.Time
	namespace, pod, container string
	bytes                     int64
}

func newBaseline() baseline { return make(baseline, 5000) }

func (baseline) OnDelete(any) {}

func (b baseline) OnAdd(obj any, _ bool) {
	event, ok := obj.(*corev1.Event)
	if !ok || event.Reason != "Evicted" || event.InvolvedObject.Kind != "Pod" {
		return
	}
	list := func(key string) []string { return strings.Split(event.Annotations[key], ",") }
	containers, usages, starved := list("offending_containers"), list("offending_containers_usage"), list("starved_resource")
	for i := range min(len(containers), len(usages), len(starved)) {
		if usage, err := resource.ParseQuantity(usages[i]); err == nil && starved[i] == "memory" {
			b <- finding{event.CreationTimestamp.UTC(), event.Namespace, event.InvolvedObject.Name, containers[i], usage.Value()}
		}
	}
}

func (b baseline) OnUpdate(oldObj, newObj any) {
	old, wasPod := oldObj.(*corev1.Pod)
	pod, isPod := newObj.(*corev1.Pod)
	if !wasPod || !isPod {
		return
	}
	for _, status := range pod.Status.ContainerStatuses {
		was := copyOf(old.Status.ContainerStatuses, func(s *corev1.ContainerStatus) bool { return s.Name == status.Name })
		end := status.LastTerminationState.Terminated
		if was == nil || status.RestartCount <= was.RestartCount || end == nil || end.Reason != "OOMKilled" {
			continue
		}
		if spec := copyOf(old.Spec.Containers, func(c *corev1.Container) bool { return c.Name == status.Name }); spec != nil {
			b <- finding{end.FinishedAt.UTC(), pod.Namespace, pod.Name, status.Name, spec.Resources.Requests.Memory().Value()}
		}
	}
}

// copyOf moves each candidate to the heap, which gives the six allocations that
// were measured in that observer at three containers.
func copyOf[T any](list []T, match func(*T) bool) *T {
	for _, candidate := range list {
		if match(&candidate) {
			return &candidate
		}
	}
	return nil
}

// floor is the least that any observer must do: look at each termination.
type floor struct {
	baseline
	kills int
}

func (f *floor) OnUpdate(_, newObj any) {
	pod, ok := newObj.(*corev1.Pod)
	if !ok {
		return
	}
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		if oomKilled(status.State.Terminated) || oomKilled(status.LastTerminationState.Terminated) {
			f.kills++
		}
	}
}

func oomKilled(end *corev1.ContainerStateTerminated) bool {
	return end != nil && end.Reason == "OOMKilled"
}
