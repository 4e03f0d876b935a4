package oom

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/index"
)

// seen tells what is news. It remembers each pod for as long as it exists, and a
// little longer. It is not safe for concurrent use.
type seen struct {
	keys  index.Hasher[podKey]
	names index.Hasher[string]
	live  index.Table[podKey, podHistory]
	// departed bridges the lag between the watches of pods and of Events.
	departed fading[podKey, *podHistory]
	// killed is for a pod that only left the selection, and may come back.
	killed fading[podKey, []killMark]
	// evicted outlasts a pod by the time for which the API server keeps an Event.
	evicted fading[podKey, struct{}]
}

type podHistory struct {
	owner   owner
	kills   []killMark // oldest first
	evicted bool
}

func newSeen() *seen {
	return &seen{
		keys:     index.NewHasher[podKey](),
		names:    index.NewHasher[string](),
		departed: fading[podKey, *podHistory]{period: 2 * time.Minute, limit: 2_000},
		killed:   fading[podKey, []killMark]{period: time.Hour, limit: 2_000},
		evicted:  fading[podKey, struct{}]{period: time.Hour, limit: 50_000},
	}
}

// pod takes one version of a pod, and appends what is news in it to records.
func (s *seen) pod(records []Record, pod *corev1.Pod, id identity, before lookup, now time.Time) []Record {
	s.age(now)
	history := s.hold(id.key)
	history.owner = id.owner
	for k := range kills(pod) {
		if history.addKill(s.mark(k)) {
			records = append(records, k.record(id, before, now))
		}
	}
	if !history.evicted && isEvicted(pod) {
		history.evicted = true
		e := evictionInStatus(pod)
		records = e.appendRecords(records, id.owner, now)
	}
	return records
}

// event takes the eviction in an Event, and appends it to records if it is news.
func (s *seen) event(records []Record, e *eviction, now time.Time) []Record {
	s.age(now)
	key := e.key()
	_, known := s.evicted.get(key)
	s.evicted.put(key, struct{}{})
	var owner owner
	if history := s.find(key); history != nil {
		known = known || history.evicted
		history.evicted, owner = true, history.owner
	}
	if known {
		return records
	}
	return e.appendRecords(records, owner, now)
}

// release lets the history of a pod that is gone fade.
func (s *seen) release(key podKey, now time.Time) {
	s.age(now)
	hash := s.keys.Hash(key)
	entry := s.live.Find(hash, key)
	if entry == nil {
		return
	}
	s.live.Remove(hash, entry)
	s.live.Shrink()
	s.departed.put(key, &entry.Value)
	if len(entry.Value.kills) > 0 {
		s.killed.put(key, entry.Value.kills)
	}
	if entry.Value.evicted {
		s.evicted.put(key, struct{}{})
	}
}

// hold returns a pod's history, and keeps it until release.
func (s *seen) hold(key podKey) *podHistory {
	hash := s.keys.Hash(key)
	entry := s.live.Find(hash, key)
	if entry == nil {
		entry = &index.Entry[podKey, podHistory]{Key: key}
		entry.Value.kills, _ = s.killed.get(key)
		_, entry.Value.evicted = s.evicted.get(key)
		s.live.Insert(hash, entry)
	}
	return &entry.Value
}

// find returns the history of a pod that exists or just did, or nil.
func (s *seen) find(key podKey) *podHistory {
	if entry := s.live.Find(s.keys.Hash(key), key); entry != nil {
		return &entry.Value
	}
	history, _ := s.departed.get(key)
	return history
}

func (s *seen) age(now time.Time) {
	s.departed.age(now)
	s.killed.age(now)
	s.evicted.age(now)
}

// A killMark is enough to know a kill again. Its names are hashed.
type killMark struct {
	container   uint64
	containerID uint64 // zero if the status gave none
	times       [2]int64
}

func (s *seen) mark(k kill) killMark {
	mark := killMark{container: s.names.Hash(k.status.Name), times: k.times()}
	if k.end.ContainerID != "" {
		mark.containerID = s.names.Hash(k.end.ContainerID)
	}
	return mark
}

func (m *killMark) sameInstance(other *killMark) bool {
	if m.containerID != 0 && other.containerID != 0 {
		return m.containerID == other.containerID
	}
	return m.times == other.times
}

// maxKills is how many of a container's kills are remembered. A kill can come
// back only while the node has the dead container, and by default it keeps one.
const maxKills = 64

// addKill reports whether the kill is new.
func (h *podHistory) addKill(mark killMark) bool {
	count, oldest := 0, 0
	for i, known := range slices.Backward(h.kills) {
		if known.container == mark.container {
			if known.sameInstance(&mark) {
				return false
			}
			count, oldest = count+1, i
		}
	}
	if count == maxKills {
		h.kills = slices.Delete(h.kills, oldest, oldest+1)
	}
	h.kills = append(h.kills, mark)
	return true
}
