package expiring

import (
	"sync"

	"github.com/nodekit/nodekit/internal/index"
)

// A shard holds the keys whose hashes begin alike. mu guards the other fields and
// the entries, and the methods expect it to be held.
type shard[K comparable, V any] struct {
	mu    sync.Mutex
	table index.Table[K, V]
	spare *index.Entry[K, V] // so that a key that comes and goes allocates nothing
	calls uint32             // paces cleaning; see cleaningTurn
	// No entry expires before earliest or after latest.
	earliest, latest Instant
}

func (s *shard[K, V]) insert(hash uint64, key K) *index.Entry[K, V] {
	if s.table.Len() == 0 {
		s.earliest, s.latest = Never, -Never
	}
	entry := s.spare
	if entry == nil {
		entry = new(index.Entry[K, V])
	}
	entry.Key, s.spare = key, nil
	s.table.Insert(hash, entry)
	return entry
}

func (s *shard[K, V]) remove(hash uint64, entry *index.Entry[K, V]) {
	s.table.Remove(hash, entry)
	s.table.Shrink()
	*entry = index.Entry[K, V]{}
	s.spare = entry
}

// cleaningTurn is true at every sixteenth call. Calls that have no other use for the
// clock read it only then, to see if cleaning is due, since a reading doubles their
// cost. They cannot leave cleaning to others: once keys stop failing, there are none.
func (s *shard[K, V]) cleaningTurn() bool {
	s.calls++
	return s.calls%16 == 0
}

// widenBounds makes earliest and latest include expiry.
func (s *shard[K, V]) widenBounds(expiry Instant) {
	s.earliest, s.latest = min(s.earliest, expiry), max(s.latest, expiry)
}

// removeExpired returns how many entries it had to look at.
func (s *shard[K, V]) removeExpired(expiryOf func(V) Instant, now Instant) (visited int) {
	if s.latest < now {
		s.table, s.spare = index.Table[K, V]{}, nil
		return 0
	}
	if s.earliest >= now {
		return 0
	}
	visited = s.table.Len()
	s.earliest, s.latest = Never, -Never
	s.table.Sweep(func(entry *index.Entry[K, V]) bool {
		expiry := expiryOf(entry.Value)
		if expiry < now {
			return true
		}
		s.widenBounds(expiry)
		return false
	})
	s.table.Shrink()
	return visited
}
