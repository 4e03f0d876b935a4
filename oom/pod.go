package oom

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A podKey tells one pod from every other, past and future.
type podKey string

// keyOf falls back on the name, since the fake clientset gives pods no UID.
func keyOf(namespace, name string, uid types.UID) podKey {
	switch {
	case uid != "":
		return podKey(uid)
	case namespace != "":
		return podKey(namespace + "/" + name)
	}
	return podKey(name)
}

// recordID names something that happened to one of the pod's containers. Users store
// these IDs, so their form must not change.
func (k podKey) recordID(container, what string) string {
	return string(k) + "/" + container + "/" + what
}

type owner struct{ kind, name string }

// An identity is what an update must change for us to look at it, if it shows no OOM.
type identity struct {
	key   podKey
	uid   types.UID // in the API
	owner owner
}

func identityOf(pod *corev1.Pod) identity { return identity{podKeyOf(pod), pod.UID, ownerOf(pod)} }

// sameIdentity is faster than building two to compare. The API server lets no update
// change the annotation that podKeyOf reads.
func sameIdentity(a, b *corev1.Pod) bool {
	return keyOf(a.Namespace, a.Name, a.UID) == keyOf(b.Namespace, b.Name, b.UID) && ownerOf(a) == ownerOf(b)
}

// podKeyOf uses the UID that the kubelet knows the pod by, which is the one in its
// cgroups and Events. The mirror of a static pod has another, and gets a new one
// whenever it is deleted.
func podKeyOf(pod *corev1.Pod) podKey {
	return keyOf(pod.Namespace, pod.Name, cmp.Or(types.UID(pod.Annotations[corev1.MirrorPodAnnotationKey]), pod.UID))
}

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

// A containerRole is one entry of a pod's spec.
type containerRole struct {
	name string
	role Role
}

// appendRoles adds those of all the pod's containers.
func appendRoles(roles []containerRole, pod *corev1.Pod) []containerRole {
	spec := &pod.Spec
	roles = slices.Grow(roles, len(spec.Containers)+len(spec.InitContainers)+len(spec.EphemeralContainers))
	for i := range spec.Containers {
		roles = append(roles, containerRole{spec.Containers[i].Name, Regular})
	}
	for i := range spec.InitContainers {
		container, role := &spec.InitContainers[i], Init
		if policy := container.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			role = Sidecar
		}
		roles = append(roles, containerRole{container.Name, role})
	}
	for i := range spec.EphemeralContainers {
		roles = append(roles, containerRole{spec.EphemeralContainers[i].Name, Ephemeral})
	}
	return roles
}

// splitContainerID separates "containerd://" and its kin from the ID that a cgroup has.
func splitContainerID(containerID string) (runtime, id string) {
	if i := strings.Index(containerID, "://"); i >= 0 {
		return containerID[:i+len("://")], containerID[i+len("://"):]
	}
	return "", containerID
}
