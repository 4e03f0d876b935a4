package kmsg

import (
	"strings"
)

// A Place is where a cgroup lies in a pod.
type Place struct {
	// PodUID is the kubelet's. For a static pod, it is not that of the mirror pod.
	PodUID    string
	PodCgroup string
	// ContainerID has no prefix for the runtime, and may be a sandbox's. It is empty
	// for a process in the pod's own cgroup, and for a Monitor.
	ContainerID     string
	ContainerCgroup string
	// Monitor says that the cgroup is that of CRI-O's conmon, which watches a
	// container and is no part of it.
	Monitor bool
}

// Places returns the pods that a cgroup lies in, the outermost first. There are
// several where a cluster runs inside a pod. These are the usual forms:
//
//	/kubepods/burstable/podUID/ID
//	/kubepods.slice/kubepods-podUID.slice/cri-containerd-ID.scope
//	/system.slice/containerd.service/kubepods-podUID.slice:cri-containerd:ID
func Places(cgroup string) []Place {
	var places []Place
	underKubepods := false
	for rest := cgroup; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		underKubepods = underKubepods || strings.Contains(name, "kubepods")
		podName, containerName, joined := strings.Cut(name, ":")
		uid := podUIDIn(podName)
		if uid == "" || !underKubepods {
			continue
		}
		place := Place{PodUID: uid}
		path := strings.TrimSuffix(cgroup[:len(cgroup)-len(rest)], "/")
		if joined {
			place.PodCgroup, place.ContainerCgroup = strings.TrimSuffix(path, ":"+containerName), path
		} else {
			containerName, _, _ = strings.Cut(rest, "/")
			place.PodCgroup = path
			if containerName != "" {
				place.ContainerCgroup = path + "/" + containerName
			}
		}
		if place.Monitor = strings.Contains(containerName, "conmon"); !place.Monitor {
			containerName = strings.TrimSuffix(containerName, ".scope")
			place.ContainerID = containerName[strings.LastIndexAny(containerName, "-:_")+1:]
		}
		places, underKubepods = append(places, place), false
	}
	return places
}

// podUIDIn returns "" unless name is that of a pod's cgroup.
func podUIDIn(name string) string {
	if slice, ok := strings.CutSuffix(name, ".slice"); ok {
		// In a slice's name a dash separates the levels, so the UID has underscores.
		uid, ok := strings.CutPrefix(slice[strings.LastIndexByte(slice, '-')+1:], "pod")
		if !ok {
			return ""
		}
		return strings.ReplaceAll(uid, "_", "-")
	}
	if uid, ok := strings.CutPrefix(name, "pod"); ok {
		return uid
	}
	return ""
}

// IsContainer reports whether cgroup is the container's own. crun puts a container's
// processes one level down, in a cgroup that it names "container".
func (p Place) IsContainer(cgroup string) bool {
	return p.ContainerID != "" && (cgroup == p.ContainerCgroup || cgroup == p.ContainerCgroup+"/container")
}

// IsAbovePod reports whether cgroup holds the pod's cgroup and others.
func (p Place) IsAbovePod(cgroup string) bool {
	return cgroup != "" && strings.HasPrefix(p.PodCgroup, strings.TrimSuffix(cgroup, "/")+"/")
}

// Covers reports whether every process of the container is in cgroup.
func (p Place) Covers(cgroup string) bool {
	return p.IsContainer(cgroup) || cgroup == p.PodCgroup || p.IsAbovePod(cgroup)
}
