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

// An instance is a container that one version of a pod shows running.
type instance struct {
	container, containerID string
	memory                 memory
}

// A lookup finds a running container in one version of a pod.
type lookup func(container string) (instance, bool)

// memory returns what the killed instance had, which a resize may have changed
// in the version that reveals the kill. before is nil if that is the first version.
func (k kill) memory(before lookup) memory {
	// A resize in place reaches the running instance, even if the status tells of
	// both at once. A resize by restart is meant for the next one.
	current := k.end == k.status.State.Terminated && k.status.Resources != nil && !restartsToResize(k.pod, k.status.Name)
	if !current && before != nil {
		if was, ok := before(k.status.Name); ok && was.containerID == k.end.ContainerID {
			return was.memory
		}
	}
	return memoryOf(k.pod, k.status)
}

// runningIn is the lookup in a whole pod.
func runningIn(pod *corev1.Pod, container string) (instance, bool) {
	for status := range statuses(pod) {
		if status.Name == container {
			return instanceOf(pod, status)
		}
	}
	return instance{}, false
}

func instanceOf(pod *corev1.Pod, status *corev1.ContainerStatus) (_ instance, running bool) {
	if status.State.Running == nil {
		return instance{}, false
	}
	return instance{status.Name, status.ContainerID, memoryOf(pod, status)}, true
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
