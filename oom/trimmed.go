package oom

import corev1 "k8s.io/api/core/v1"

// A trimmedPod is what Run keeps of a pod's last version, where an informer would
// keep all of it.
type trimmedPod struct {
	identity
	running []runningContainer
}

// update returns t for a new version, and reuses its memory.
func (t trimmedPod) update(pod *corev1.Pod, id identity) trimmedPod {
	clear(t.running)
	running := t.running[:0]
	for status := range statuses(pod) {
		if container, ok := asRunning(pod, status); ok {
			running = append(running, container)
		}
	}
	return trimmedPod{id, running}
}

// runningIn is the lookup in a trimmed pod.
func (t trimmedPod) runningIn(name string) (runningContainer, bool) {
	for _, container := range t.running {
		if container.name == name {
			return container, true
		}
	}
	return runningContainer{}, false
}
