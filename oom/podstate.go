package oom

import (
	"slices"
	"time"
)

// A podState is what is remembered of one pod.
type podState struct {
	identity
	namespace, name, node string
	roles                 []containerRole

	kills []killMark // those that have a record or are history, oldest first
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

// maxKills is how many of a container's kills are remembered. A kill can come
// back only while the node has the dead container, and by default it keeps one.
const maxKills = 64

// addKill reports whether the kill is new.
func (p *podState) addKill(mark killMark) bool {
	count, oldest := 0, 0
	for i := range slices.Backward(p.kills) {
		known := &p.kills[i]
		if known.sameKill(&mark) {
			return false
		}
		if known.container == mark.container {
			count, oldest = count+1, i
		}
	}
	if count == maxKills {
		p.kills = slices.Delete(p.kills, oldest, oldest+1)
	}
	p.kills = append(p.kills, mark)
	return true
}
