package oom

import corev1 "k8s.io/api/core/v1"

// A trimmedPod is all that Run keeps of a pod.
type trimmedPod struct {
	identity
	running []instance
}

// update returns t for a new version, and reuses its memory.
func (t trimmedPod) update(pod *corev1.Pod) trimmedPod {
	clear(t.running)
	running := t.running[:0]
	for status := range statuses(pod) {
		if instance, ok := instanceOf(pod, status); ok {
			running = append(running, instance)
		}
	}
	return trimmedPod{identityOf(pod), running}
}

// runningIn is the lookup in a trimmed pod.
func (t trimmedPod) runningIn(container string) (instance, bool) {
	for _, instance := range t.running {
		if instance.container == container {
			return instance, true
		}
	}
	return instance{}, false
}
