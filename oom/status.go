package oom

import (
	"fmt"
	"iter"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A statusKill is an OOM kill, as one version of a pod shows it.
type statusKill struct {
	status *corev1.ContainerStatus
	// end is the status's state or last state. It is nil if the runtime was killed as
	// it created the container.
	end *corev1.ContainerStateTerminated
}

// blamesLowLimit knows the words of runc and crun for a limit so low that the kernel
// killed a container or a sandbox as it started.
func blamesLowLimit(message string) bool {
	return strings.Contains(message, "container init was OOM-killed") ||
		strings.Contains(message, "OOM: the memory limit could be too low")
}

func failedToStart(end *corev1.ContainerStateTerminated) bool {
	return end.Reason == "StartError" || end.Reason == "ContainerCannotRun"
}

func isKill(end *corev1.ContainerStateTerminated) bool {
	return end != nil && (end.Reason == "OOMKilled" || failedToStart(end) && blamesLowLimit(end.Message))
}

// killedInCreation finds a kill at start under CRI-O, which starts the runtime before
// it gives the container an ID.
func killedInCreation(status *corev1.ContainerStatus) bool {
	waiting := status.State.Waiting
	return waiting != nil && waiting.Reason == "CreateContainerError" && blamesLowLimit(waiting.Message)
}

// endedByForce reports whether the kernel can have ended the container. With any other
// exit code its main process chose to exit, and so had outlived every kill.
func endedByForce(end *corev1.ContainerStateTerminated) bool {
	const couldNotStart, sigkill = 128, 128 + 9
	return end.ExitCode == sigkill || end.ExitCode == couldNotStart || end.ExitCode < 0 || failedToStart(end)
}

// showsKill reports whether this version of a pod shows a kill, new or not.
func showsKill(pod *corev1.Pod) bool {
	for status := range statuses(pod) {
		if isKill(status.State.Terminated) || isKill(status.LastTerminationState.Terminated) || killedInCreation(status) {
			return true
		}
	}
	return false
}

// statusKills yields the kills that pod shows, the older first for each container.
func statusKills(pod *corev1.Pod) iter.Seq[statusKill] {
	return func(yield func(statusKill) bool) {
		for status := range statuses(pod) {
			for _, end := range [...]*corev1.ContainerStateTerminated{status.LastTerminationState.Terminated, status.State.Terminated} {
				if isKill(end) && !yield(statusKill{status, end}) {
					return
				}
			}
			if killedInCreation(status) && !yield(statusKill{status, nil}) {
				return
			}
		}
	}
}

// A killID is enough to know a kill again.
type killID struct {
	container   string // empty if the kernel's log showed the kill and no status had named it
	containerID string // without the runtime; empty if the status gave none
	// serial tells kills apart that have no containerID. It has the seconds at which the
	// container started and ended, or for a kill in creation -1 and the restart count.
	serial [2]int64
}

func (k statusKill) id() killID {
	if k.end == nil {
		return killID{container: k.status.Name, serial: [2]int64{-1, int64(k.status.RestartCount)}}
	}
	_, id := splitContainerID(k.end.ContainerID)
	return killID{k.status.Name, id, [2]int64{max(k.end.StartedAt.Unix(), 0), max(k.end.FinishedAt.Unix(), 0)}}
}

// instanceID is the last part of the record's ID.
func (k statusKill) instanceID() string {
	switch {
	case k.end == nil:
		return fmt.Sprint("create-", k.status.RestartCount)
	case k.end.ContainerID == "":
		serial := k.id().serial
		return fmt.Sprintf("%d-%d", serial[0], serial[1])
	}
	return k.end.ContainerID
}
