package oom

import (
	"hash/maphash"
	"slices"
)

// maxKills is how many of a container's kills are remembered. A kill can come
// back only while the node has the dead container, and by default it keeps one.
const maxKills = 64

// A killSet has the latest kills of one pod. The zero killSet is empty.
type killSet struct {
	seed  maphash.Seed
	marks []killMark // oldest first
}

// A killMark is a killID with hashes for its names, which take less room and time.
// The hash of an empty name is zero.
type killMark struct {
	container, containerID uint64
	serial                 [2]int64
}

func (m *killMark) sameKill(other *killMark) bool {
	if m.containerID != 0 && other.containerID != 0 {
		return m.containerID == other.containerID && (m.container == other.container || m.container == 0)
	}
	return m.container == other.container && m.serial == other.serial
}

// add reports whether the kill is new.
func (s *killSet) add(id killID) bool {
	if s.marks == nil {
		s.seed = maphash.MakeSeed()
	}
	mark := killMark{s.hash(id.container), s.hash(id.containerID), id.serial}
	count, oldest := 0, 0
	for i := len(s.marks) - 1; i >= 0; i-- {
		known := &s.marks[i]
		if known.sameKill(&mark) {
			return false
		}
		if known.container == mark.container {
			count, oldest = count+1, i
		}
	}
	if count == maxKills {
		s.marks = slices.Delete(s.marks, oldest, oldest+1)
	}
	s.marks = append(s.marks, mark)
	return true
}

func (s *killSet) hash(name string) uint64 {
	if name == "" {
		return 0
	}
	return maphash.String(s.seed, name)
}
