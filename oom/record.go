package oom

import (
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// A Kind says how a pod ran out of memory.
type Kind string

const (
	// Killed is a container or a sandbox that the kernel's OOM killer ended.
	Killed Kind = "OOMKilled"
	// ProcessKilled is a process that the kernel killed in a container that outlived
	// the kill.
	ProcessKilled Kind = "ProcessKilled"
	// Evicted is a pod that the kubelet evicted because its node was low on memory.
	Evicted Kind = "Evicted"
)

// A Role is what a container is to its pod.
type Role string

const (
	// Regular is one of the pod's containers.
	Regular Role = "Regular"
	// Init is an init container that must finish before the next container starts.
	Init Role = "Init"
	// Sidecar is an init container that keeps running.
	Sidecar Role = "Sidecar"
	// Ephemeral is a container that was added for debugging.
	Ephemeral Role = "Ephemeral"
	// Sandbox holds the pod's namespaces. It has no name and no resources of its own.
	Sandbox Role = "Sandbox"
)

// A Limit says whose memory ran out.
type Limit string

const (
	// ContainerLimit is the container's own.
	ContainerLimit Limit = "Container"
	// PodLimit is the pod-level limit, or else the sum of the containers' limits. Where
	// a container's limit is also its pod's, the kernel usually reaches the pod's first.
	PodLimit Limit = "Pod"
	// NodeLimit is the node's memory, or the part of it that all pods share. A higher
	// limit for the container would not have helped.
	NodeLimit Limit = "Node"
)

// A Record is one kill, or one container's part in an eviction. Records can be
// compared with ==. What is not known is zero.
type Record struct {
	// ID is the same in every process that sees this kill or eviction. Its form
	// means nothing.
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Time is in UTC. It is the Observer's own where the API gives none. For a
	// ProcessKilled that has Exited, it is when the container ended: the kill came
	// earlier, perhaps by weeks.
	Time time.Time `json:"time"`

	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// Container is empty for a sandbox, for a container that no status has named, and
	// for an eviction in which the kubelet blamed none.
	Container string    `json:"container,omitempty"`
	Role      Role      `json:"role,omitempty"`
	Node      string    `json:"node,omitempty"`
	PodUID    types.UID `json:"podUID,omitempty"`
	// OwnerKind and OwnerName are the pod's controller, such as its ReplicaSet.
	OwnerKind string `json:"ownerKind,omitempty"`
	OwnerName string `json:"ownerName,omitempty"`

	// Process is the victim's name, which only the kernel's log gives. It is up to 15
	// bytes that the process chose, so escape it before you print it.
	Process string `json:"process,omitempty"`
	// Exited says that ExitCode is known, which it is for a record that comes from a
	// container's final status. The JSON has "exitCode" exactly then.
	Exited   bool  `json:"-"`
	ExitCode int32 `json:"-"`

	// LimitReached is known for an eviction, and for a kill that the kernel's log
	// reports. A pod's status does not say.
	LimitReached Limit `json:"limitReached,omitempty"`
	// RequestBytes and LimitBytes are those of the killed instance. For a
	// container with no limit of its own, LimitBytes is the pod-level limit.
	RequestBytes int64 `json:"requestBytes,omitempty"`
	LimitBytes   int64 `json:"limitBytes,omitempty"`
	// UsageBytes is what an evicted container was using, or with no Container, the pod.
	UsageBytes int64 `json:"usageBytes,omitempty"`
}

// recordFields is Record without its methods.
type recordFields Record

type recordJSON struct {
	recordFields
	ExitCode *int32 `json:"exitCode,omitempty"`
}

// MarshalJSON writes "exitCode" if the record has Exited, even if the code is 0.
func (r Record) MarshalJSON() ([]byte, error) {
	out := recordJSON{recordFields: recordFields(r)}
	if r.Exited {
		out.ExitCode = &r.ExitCode
	}
	return json.Marshal(out)
}

// UnmarshalJSON sets Exited if there is an "exitCode".
func (r *Record) UnmarshalJSON(data []byte) error {
	in := recordJSON{recordFields: recordFields(*r)}
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	if *r = Record(in.recordFields); in.ExitCode != nil {
		r.Exited, r.ExitCode = true, *in.ExitCode
	}
	return nil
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
