package expiring

import (
	"sync"

	"github.com/nodekit/nodekit/internal/index"
)

// A shard holds the keys whose hashes begin alike. Its methods need its lock.
type shard[K comparable, V any] struct {
	mu    sync.Mutex
	table index.Table[K, V]
	spare *index.Entry[K, V] // so that a key that comes and goes allocates nothing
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

func (s *shard[K, V]) cover(expiry Instant) {
	s.earliest, s.latest = min(s.earliest, expiry), max(s.latest, expiry)
}

// sweep removes up to limit entries that expire at or before cutoff, and makes
// the bounds exact.
func (s *shard[K, V]) sweep(expiry func(V) Instant, cutoff Instant, limit int) (removed int) {
	s.earliest, s.latest = Never, -Never
	s.table.Sweep(func(entry *index.Entry[K, V]) bool {
		at := expiry(entry.Value)
		if at <= cutoff && removed < limit {
			removed++
			return true
		}
		s.cover(at)
		return false
	})
	s.table.Shrink()
	return removed
}
