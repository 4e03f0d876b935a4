package oom

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// memory is a container's request and limit, in bytes.
type memory struct{ request, limit int64 }

// A lookup returns the memory of a container, if one version of a pod shows it running.
type lookup func(name, containerID string) (memory, bool)

// lookupIn is the lookup in a whole pod.
func lookupIn(pod *corev1.Pod) lookup {
	return func(name, containerID string) (memory, bool) { return runningIn(pod, name, containerID) }
}

func runningIn(pod *corev1.Pod, name, containerID string) (memory, bool) {
	for status := range statuses(pod) {
		if status.Name == name && status.ContainerID == containerID && status.State.Running != nil {
			return memoryOf(pod, status), true
		}
	}
	return memory{}, false
}

// memoryAtEnd returns what a container had when it ended, which a resize may have
// changed in the version that shows the end. before is nil if that is the first version.
func memoryAtEnd(pod *corev1.Pod, status *corev1.ContainerStatus, end *corev1.ContainerStateTerminated, before lookup) memory {
	// A resize in place reaches the running instance, even if the status tells of
	// both at once. A resize by restart is meant for the next one.
	current := end == status.State.Terminated && status.Resources != nil && !restartsToResize(pod, status.Name)
	if end != nil && !current && before != nil {
		if was, ok := before(status.Name, end.ContainerID); ok {
			return was
		}
	}
	return memoryOf(pod, status)
}

// memoryOf prefers what the kubelet has applied to what the spec asks for.
func memoryOf(pod *corev1.Pod, status *corev1.ContainerStatus) memory {
	var m memory
	if status.Resources != nil {
		m = memoryIn(status.Resources)
	} else if spec := specOf(pod, status.Name); spec != nil {
		m = memoryIn(&spec.Resources)
	}
	if m.limit == 0 {
		m.limit = podLimit(pod)
	}
	return m
}

func podLimit(pod *corev1.Pod) int64 {
	wanted := memoryIn(pod.Spec.Resources).limit
	if wanted == 0 {
		return 0
	}
	return cmp.Or(memoryIn(pod.Status.Resources).limit, wanted)
}

func restartsToResize(pod *corev1.Pod, container string) bool {
	spec := specOf(pod, container)
	return spec != nil && slices.Contains(spec.ResizePolicy, corev1.ContainerResizePolicy{
		ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.RestartContainer,
	})
}

// specOf leaves out ephemeral containers, which cannot have resources.
func specOf(pod *corev1.Pod, container string) *corev1.Container {
	for _, list := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range list {
			if list[i].Name == container {
				return &list[i]
			}
		}
	}
	return nil
}

func memoryIn(resources *corev1.ResourceRequirements) memory {
	if resources == nil {
		return memory{}
	}
	return memory{bytesOf(resources.Requests[corev1.ResourceMemory]), bytesOf(resources.Limits[corev1.ResourceMemory])}
}

// bytesOf is zero for a quantity that is negative or would overflow.
func bytesOf(q resource.Quantity) int64 {
	if size := q.AsApproximateFloat64(); size > 0 && size < math.MaxInt64 {
		return q.Value()
	}
	return 0
}
