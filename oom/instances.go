package oom

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// An instance is one run of a container, as the pod's statuses have shown it.
type instance struct {
	container   string
	containerID string // with the runtime's prefix
	id          string // without it, as in the cgroup's name
	memory      memory
	shown       bool // the latest version of the pod has it

	ended      bool
	byForce    bool      // see endedByForce
	neverRan   bool      // it failed to start
	finishedAt time.Time // in whole seconds; zero if the status did not say

	end               endReport
	statusKind        Kind      // of the record, if end is reportedByStatus
	groupKilled       bool      // the log has said that all its processes were killed
	lastProcessKilled time.Time // of the latest ProcessKilled from the log
}

// An endReport says whether a record stands for the end of an instance.
type endReport int

const (
	notReported endReport = iota
	// reportedByStatus is a record from the API whose kill the log has not shown yet.
	reportedByStatus
	// reportedWithLog is a record whose kill the log has shown, first or second.
	reportedWithLog
)

// maxInstances is how many are remembered of one pod, unless its status has more.
const maxInstances = 64

// instances is what we need to know of a pod to place the kills in the kernel's log.
type instances struct {
	list    []*instance // oldest first
	runtime string      // the prefix of the container IDs; empty until one is seen

	// creationFails says that a container's status shows a kill in creation, and
	// creationFailedAt is the last time that one did.
	creationFails    bool
	creationFailedAt time.Time
}

// update takes a version of the pod.
func (in *instances) update(pod *corev1.Pod, before lookup, now time.Time) {
	for _, inst := range in.list {
		inst.shown = false
	}
	if in.creationFails {
		in.creationFails, in.creationFailedAt = false, now
	}
	for status := range statuses(pod) {
		for _, end := range [...]*corev1.ContainerStateTerminated{status.LastTerminationState.Terminated, status.State.Terminated} {
			if end == nil || end.ContainerID == "" {
				continue
			}
			if inst := in.show(status.Name, end.ContainerID); !inst.ended {
				inst.ended, inst.byForce, inst.finishedAt = true, endedByForce(end), firstKnown(end.FinishedAt.Time)
				inst.neverRan, inst.memory = failedToStart(end), memoryAtEnd(pod, status, end, before)
			}
		}
		if status.ContainerID != "" {
			if inst := in.show(status.Name, status.ContainerID); !inst.ended {
				inst.memory = memoryOf(pod, status)
			}
		}
		in.creationFails = in.creationFails || killedInCreation(status)
	}
	excess := len(in.list) - maxInstances
	in.list = slices.DeleteFunc(in.list, func(inst *instance) bool {
		if inst.shown {
			return false
		}
		excess--
		return excess >= 0
	})
}

// show returns the instance that a status names, and adds it if it is new.
func (in *instances) show(container, containerID string) *instance {
	runtime, id := splitContainerID(containerID)
	inst := in.find(id)
	if inst == nil {
		inst = &instance{container: container, containerID: containerID, id: id}
		in.list, in.runtime = append(in.list, inst), runtime
	}
	inst.shown = true
	return inst
}

// find returns the instance with that ID, or nil.
func (in *instances) find(id string) *instance {
	for _, inst := range slices.Backward(in.list) {
		if inst.id == id {
			return inst
		}
	}
	return nil
}

// endMargin is how long after its kill a container's finishedAt can be. On a real node
// it was within about a second, before or after.
const endMargin = 2 * time.Second

// diedOf reports whether a kill at that time ended the instance. The exit code is not
// enough, since a container that ignores SIGTERM ends with 137 too.
func (inst *instance) diedOf(killedAt time.Time, victimBytes int64) bool {
	if inst.neverRan {
		return true // it outlived nothing, however long the runtime took to give up
	}
	// A large process takes a while to exit. We allow a second for each 4 GiB.
	margin := endMargin + time.Duration(victimBytes>>32)*time.Second
	return inst.ended && inst.byForce && !inst.finishedAt.After(killedAt.Add(margin))
}
