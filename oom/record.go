package oom

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// A Kind says how a pod ran out of memory.
type Kind string

const (
	// Killed is a container that the kernel's OOM killer ended.
	Killed Kind = "OOMKilled"
	// Evicted is a pod that the kubelet evicted because its node was low on memory.
	Evicted Kind = "Evicted"
)

// A Record is one kill, or one container's part in an eviction. Records can be
// compared with ==. What is not known is zero.
type Record struct {
	// ID is the same in every process that sees this kill or eviction. Its form
	// means nothing.
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Time is in UTC. It is the Observer's own where the API gives none.
	Time time.Time `json:"time"`

	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// Container is empty for an eviction in which the kubelet blamed none.
	Container string    `json:"container,omitempty"`
	Node      string    `json:"node,omitempty"`
	PodUID    types.UID `json:"podUID,omitempty"`
	// OwnerKind and OwnerName are the pod's controller, such as its ReplicaSet.
	OwnerKind string `json:"ownerKind,omitempty"`
	OwnerName string `json:"ownerName,omitempty"`

	// ExitCode is a killed container's. It is not always 137.
	ExitCode int32 `json:"exitCode,omitempty"`
	// RequestBytes and LimitBytes are those of the killed instance. For a
	// container with no limit of its own, LimitBytes is the pod-level limit.
	RequestBytes int64 `json:"requestBytes,omitempty"`
	LimitBytes   int64 `json:"limitBytes,omitempty"`
	// UsageBytes is what an evicted container was using, or with no Container, the pod.
	UsageBytes int64 `json:"usageBytes,omitempty"`
}

// firstKnown returns the first of times that is set, in UTC. Runtimes write the
// epoch for a time that they do not know.
func firstKnown(times ...time.Time) time.Time {
	for _, t := range times {
		if !t.IsZero() && t.Unix() != 0 {
			return t.UTC()
		}
	}
	return time.Time{}
}
