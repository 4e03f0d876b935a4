package oomcase

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LowOnMemory is how the kubelet's message for a memory eviction begins.
const LowOnMemory = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 80Mi. "

const evictionMessage = LowOnMemory + "Container app was using 300Mi, request is 64Mi, has larger consumption of memory. "

// Memory returns resources with that request and limit.
func Memory(request, limit string) *corev1.ResourceRequirements {
	return &corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(request)},
		Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)},
	}
}

// Pod returns a pod of the ReplicaSet "web" on node-a. Its one container, "app",
// is running with a request of 64Mi and a limit of 128Mi.
func Pod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		Namespace: namespace, Name: name, UID: types.UID("uid-" + name),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "uid-web", Controller: new(true)}},
		Spec: corev1.PodSpec{
			NodeName:   "node-a",
			Containers: []corev1.Container{{Name: "app", Image: "img.test/app", Resources: *Memory("64Mi", "128Mi")}},
		},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Name: "app", ContainerID: containerID(0), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		}}},
	}
}

func containerID(restarts int32) string { return fmt.Sprintf("containerd://%064x", restarts) }

// Killed returns a copy of pod whose first container was killed at that time.
func Killed(pod *corev1.Pod, at time.Time) *corev1.Pod {
	pod = pod.DeepCopy()
	status := &pod.Status.ContainerStatuses[0]
	status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		Reason: "OOMKilled", ExitCode: 137, ContainerID: status.ContainerID, FinishedAt: metav1.NewTime(at),
	}}
	return pod
}

// Restarted is Killed, with the next instance already running.
func Restarted(pod *corev1.Pod, at time.Time) *corev1.Pod {
	pod = Killed(pod, at)
	status := &pod.Status.ContainerStatuses[0]
	status.RestartCount++
	status.ContainerID = containerID(status.RestartCount)
	status.LastTerminationState, status.State = status.State, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	return pod
}

// Evicted returns a copy of pod that was evicted at that time, with "app" using 300Mi.
func Evicted(pod *corev1.Pod, at time.Time) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Status.Phase, pod.Status.Reason, pod.Status.Message = corev1.PodFailed, "Evicted", evictionMessage
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(at),
	})
	return pod
}

// Event returns the kubelet's Event for the eviction that Evicted shows.
func Event(pod *corev1.Pod, at time.Time) *corev1.Event {
	return &corev1.Event{
		Namespace: pod.Namespace, Name: pod.Name + ".evicted", Annotations: map[string]string{
			"starved_resource": "memory", "offending_containers": "app", "offending_containers_usage": "300Mi",
		},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Reason:         "Evicted",
		Message:        evictionMessage,
		Source:         corev1.EventSource{Component: "kubelet", Host: pod.Spec.NodeName},
		FirstTimestamp: metav1.NewTime(at),
	}
}

// SandboxEvent returns the kubelet's Event for a sandbox that was killed as it started.
func SandboxEvent(pod *corev1.Pod, at time.Time) *corev1.Event {
	event := Event(pod, at)
	event.Name, event.Annotations, event.Reason = pod.Name+".sandbox", nil, "FailedCreatePodSandBox"
	event.Message = "Failed to create pod sandbox: runc create failed: container init was OOM-killed (memory limit too low?)"
	return event
}
