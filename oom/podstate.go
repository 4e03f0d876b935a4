package oom

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A podState is what is remembered of one pod.
type podState struct {
	identity
	namespace, name, node string
	roles                 []containerRole

	kills killSet // those that have a record or are history
	once  reportedOnce

	// log is nil unless the Observer reads the kernel's log.
	log *logState
}

// reportedOnce has what is reported only once for a pod.
type reportedOnce struct{ evicted, sandboxKilled bool }

// A logState is what only the kernel's log needs of a pod.
type logState struct {
	instances
	deleted bool
	// leftScopeAt is set if the pod lives on, but no longer matches the label selector.
	leftScopeAt time.Time
}

// describe takes what a version of the pod says about the pod itself.
func (p *podState) describe(pod *corev1.Pod, id identity) {
	// Of a pod's containers, only ephemeral ones can be added.
	spec := &pod.Spec
	if p.identity != id || len(p.roles) != len(spec.Containers)+len(spec.InitContainers)+len(spec.EphemeralContainers) {
		p.identity, p.namespace, p.name, p.roles = id, pod.Namespace, pod.Name, appendRoles(p.roles[:0], pod)
	}
	p.node = spec.NodeName
}

// record begins a Record about one of the pod's containers, or with no name, the pod.
func (p *podState) record(kind Kind, container, what string) Record {
	record := Record{
		ID:        p.key.recordID(container, what),
		Kind:      kind,
		Namespace: p.namespace,
		Pod:       p.name,
		Container: container,
		Node:      p.node,
		PodUID:    p.uid,
		OwnerKind: p.owner.kind,
		OwnerName: p.owner.name,
	}
	if i := slices.IndexFunc(p.roles, func(c containerRole) bool { return c.name == container }); i >= 0 {
		record.Role = p.roles[i].role
	}
	return record
}

func (p *podState) sandboxRecord() Record {
	record := p.record(Killed, "", "sandbox")
	record.Role = Sandbox
	return record
}
