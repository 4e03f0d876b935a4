package oom

import (
	"hash/maphash"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// A trimmedPod is what Run keeps of a pod's last version, where an informer would
// keep all of it.
type trimmedPod struct {
	identity
	seed    maphash.Seed
	running []runningContainer
}

// A runningContainer has a hash for its name and ID, which would take four times the room.
type runningContainer struct {
	hash   uint64
	memory memory
}

// update returns t for a new version, and reuses its memory.
func (t trimmedPod) update(pod *corev1.Pod, id identity) trimmedPod {
	if t.running == nil {
		t.seed = maphash.MakeSeed()
	}
	t.identity, t.running = id, slices.Grow(t.running[:0], len(pod.Status.ContainerStatuses))
	for status := range statuses(pod) {
		if status.State.Running != nil {
			t.running = append(t.running, runningContainer{t.hash(status.Name, status.ContainerID), memoryOf(pod, status)})
		}
	}
	return t
}

// lookup is the lookup in a trimmed pod.
func (t trimmedPod) lookup(name, containerID string) (memory, bool) {
	for _, container := range t.running {
		if container.hash == t.hash(name, containerID) {
			return container.memory, true
		}
	}
	return memory{}, false
}

func (t trimmedPod) hash(name, containerID string) uint64 {
	return maphash.Comparable(t.seed, [...]string{name, containerID})
}
