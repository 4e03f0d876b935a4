package ipmetrics

import "time"

const (
	// settleTime is how long a half-finished allocation or release may last before it is a
	// fault. host-local makes a file before it fills it, and gives up its lock between an
	// owner's two families.
	settleTime = 10 * time.Second
	// leakTime is how long files and pods may disagree. A status trails the files, by
	// minutes if the kubelet is busy.
	leakTime = 5 * time.Minute
)

// An agingSet keeps track of which of its members have been in it for some time. Each
// member is handled once as it comes of age, so counting them costs the same at any size.
// The zero agingSet is empty.
type agingSet[K comparable] struct {
	young, old map[K]time.Time // when each member joined
	// queue has the young members in the order in which they joined. It also has those
	// that have left, until their time comes.
	queue []joining[K]
}

type joining[K comparable] struct {
	key K
	at  time.Time
}

// set adds or removes key. One that is a member already keeps its age.
func (s *agingSet[K]) set(key K, member bool, now time.Time) {
	if !member {
		delete(s.young, key)
		delete(s.old, key)
		return
	}
	_, isYoung := s.young[key]
	if _, isOld := s.old[key]; isYoung || isOld {
		return
	}
	if s.young == nil {
		s.young, s.old = map[K]time.Time{}, map[K]time.Time{}
	}
	s.young[key] = now
	s.queue = append(s.queue, joining[K]{key, now})
}

// age moves the members that joined no later than cutoff to old, and reports whether
// there were any.
func (s *agingSet[K]) age(cutoff time.Time) (moved bool) {
	for len(s.queue) > 0 && !s.queue[0].at.After(cutoff) {
		first := s.queue[0]
		if s.queue = s.queue[1:]; len(s.queue) == 0 {
			s.queue = nil // or the array would stay
		}
		if at, ok := s.young[first.key]; ok && at.Equal(first.at) {
			delete(s.young, first.key)
			s.old[first.key], moved = at, true
		}
	}
	return moved
}

func (s *agingSet[K]) countOld() uint64 { return uint64(len(s.old)) }
