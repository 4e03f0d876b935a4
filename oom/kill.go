package oom

import (
	"fmt"
	"iter"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A kill is an OOM termination, as one version of a pod shows it.
type kill struct {
	pod    *corev1.Pod
	status *corev1.ContainerStatus
	end    *corev1.ContainerStateTerminated // the status's state or last state
}

func isKill(end *corev1.ContainerStateTerminated) bool {
	return end != nil && (end.Reason == "OOMKilled" || killedAtStart(end))
}

// killedAtStart knows runc's words for a limit too low for the process to start.
func killedAtStart(end *corev1.ContainerStateTerminated) bool {
	return (end.Reason == "StartError" || end.Reason == "ContainerCannotRun") &&
		strings.Contains(end.Message, "container init was OOM-killed")
}

// kills yields those that pod shows, the older first for each container.
func kills(pod *corev1.Pod) iter.Seq[kill] {
	return func(yield func(kill) bool) {
		for status := range statuses(pod) {
			last, current := status.LastTerminationState.Terminated, status.State.Terminated
			for _, end := range [...]*corev1.ContainerStateTerminated{last, current} {
				if isKill(end) && !yield(kill{pod, status, end}) {
					return
				}
			}
		}
	}
}

// times gives whole seconds, which is all that the API stores.
func (k kill) times() [2]int64 {
	return [2]int64{max(k.end.StartedAt.Unix(), 0), max(k.end.FinishedAt.Unix(), 0)}
}

func (k kill) record(id identity, before lookup, now time.Time) Record {
	instance := k.end.ContainerID
	if instance == "" {
		times := k.times()
		instance = fmt.Sprintf("%d-%d", times[0], times[1])
	}
	memory := k.memory(before)
	return Record{
		ID:           id.key.recordID(k.status.Name, instance),
		Kind:         Killed,
		Time:         firstKnown(k.end.FinishedAt.Time, now),
		Namespace:    k.pod.Namespace,
		Pod:          k.pod.Name,
		Container:    k.status.Name,
		Node:         k.pod.Spec.NodeName,
		PodUID:       k.pod.UID,
		OwnerKind:    id.owner.kind,
		OwnerName:    id.owner.name,
		ExitCode:     k.end.ExitCode,
		RequestBytes: memory.request,
		LimitBytes:   memory.limit,
	}
}
