package oom

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const evictedReason = "Evicted"

// blamesMemory tells a memory eviction from one for disk or PIDs, and from a
// refusal to admit the pod. Events that client-go combines lose their annotations.
func blamesMemory(message string, annotations map[string]string) bool {
	if starved := annotations["starved_resource"]; starved != "" {
		for resource := range strings.SplitSeq(starved, ",") {
			if isMemory(resource) {
				return true
			}
		}
		return false
	}
	message = strings.TrimPrefix(message, "(combined from similar events): ")
	return strings.HasPrefix(message, "The node was low on resource: memory.")
}

// evictionInStatus returns the kubelet's message if the pod was evicted for memory, and
// the time if that is known. A pod whose containers all exit with 0 ends as Succeeded,
// and has the message only in its condition.
func evictionInStatus(pod *corev1.Pod) (message string, at time.Time, evicted bool) {
	if pod.Status.Reason == evictedReason {
		message = pod.Status.Message
	} else if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		return "", time.Time{}, false // the kubelet writes the condition together with the final phase
	}
	for i := range pod.Status.Conditions {
		condition := &pod.Status.Conditions[i]
		if condition.Type != corev1.DisruptionTarget {
			continue
		}
		at = condition.LastTransitionTime.Time
		if message == "" && condition.Reason == corev1.PodReasonTerminationByKubelet && condition.Status != corev1.ConditionFalse {
			message = condition.Message
		}
	}
	return message, at, message != "" && blamesMemory(message, nil)
}

// showsOOM reports whether this version of a pod shows a kill or a memory eviction,
// new or not.
func showsOOM(pod *corev1.Pod) bool {
	if showsKill(pod) {
		return true
	}
	_, _, evicted := evictionInStatus(pod)
	return evicted
}
