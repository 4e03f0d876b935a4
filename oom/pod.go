package oom

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A podKey tells one pod from every other, past and future.
type podKey struct{ namespace, id string }

// keyOf falls back on the name, since the fake clientset gives pods no UID.
func keyOf(namespace, name string, uid types.UID) podKey {
	if uid == "" {
		return podKey{namespace, name}
	}
	return podKey{id: string(uid)}
}

// recordID names something that happened to one of the pod's containers.
func (k podKey) recordID(container, what string) string {
	if k.namespace != "" {
		return k.namespace + "/" + k.id + "/" + container + "/" + what
	}
	return k.id + "/" + container + "/" + what
}

type owner struct{ kind, name string }

// An identity is what we know of every pod, so that an Event can be tied to it.
type identity struct {
	key   podKey
	owner owner
}

func identityOf(pod *corev1.Pod) identity { return identity{podKeyOf(pod), ownerOf(pod)} }

// sameIdentity is faster than building two to compare.
func sameIdentity(a, b *corev1.Pod) bool {
	return podKeyOf(a) == podKeyOf(b) && ownerOf(a) == ownerOf(b)
}

func podKeyOf(pod *corev1.Pod) podKey { return keyOf(pod.Namespace, pod.Name, pod.UID) }

func ownerOf(pod *corev1.Pod) owner {
	for i := range pod.OwnerReferences {
		if ref := &pod.OwnerReferences[i]; ref.Controller != nil && *ref.Controller {
			return owner{ref.Kind, ref.Name}
		}
	}
	return owner{}
}

// statuses yields those of the init, regular and ephemeral containers.
func statuses(pod *corev1.Pod) iter.Seq[*corev1.ContainerStatus] {
	return func(yield func(*corev1.ContainerStatus) bool) {
		s := &pod.Status
		for _, list := range [...][]corev1.ContainerStatus{s.InitContainerStatuses, s.ContainerStatuses, s.EphemeralContainerStatuses} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// showsOOM reports whether this version of a pod shows a kill or a memory
// eviction, new or not.
func showsOOM(pod *corev1.Pod) bool {
	for status := range statuses(pod) {
		if isKill(status.State.Terminated) || isKill(status.LastTerminationState.Terminated) {
			return true
		}
	}
	return isEvicted(pod)
}
