package expiring

import (
	"sync/atomic"

	"github.com/nodekit/nodekit/internal/index"
)

// With this many shards, cleaning or growing one of a million-key map takes a
// fraction of a millisecond.
const (
	shardBits  = 8
	shardCount = 1 << shardBits
)

// A store is the entries of a Map, and the bound on their number. It knows no clock.
// Nothing holds the locks of two shards at once.
type store[K comparable, V any] struct {
	hasher   index.Hasher[K]
	expiryOf func(V) Instant
	shards   *[shardCount]shard[K, V]
	bound    *bound[K, V] // nil without MaxKeys
}

// A bound counts the keys, and finds the one that would expire first. A Map without
// MaxKeys has none, because all CPUs would contend for the count.
type bound[K comparable, V any] struct {
	maxKeys int64
	keys    atomic.Int64

	// candidates has a heap for each shard, which that shard's lock guards. An entry
	// is pushed again whenever it changes, so a heap also has candidates that are out
	// of date, but its first one never is.
	candidates [shardCount]candidateHeap[K, V]
	// firstExpiry repeats the first expiry of each heap, to be read without the locks.
	// It is Never only for an empty shard.
	firstExpiry [shardCount]atomic.Int64
}

func newStore[K comparable, V any](expiryOf func(V) Instant, maxKeys int) store[K, V] {
	st := store[K, V]{hasher: index.NewHasher[K](), expiryOf: expiryOf, shards: new([shardCount]shard[K, V])}
	if maxKeys > 0 {
		st.bound = &bound[K, V]{maxKeys: int64(maxKeys)}
		for i := range shardCount {
			st.bound.firstExpiry[i].Store(int64(Never))
		}
	}
	return st
}

func shardOf(hash uint64) uint8 { return uint8(hash >> (64 - shardBits)) }

// admit takes the room for one more key, if there is any.
func (b *bound[K, V]) admit() bool {
	for keys := b.keys.Load(); keys < b.maxKeys; keys = b.keys.Load() {
		if b.keys.CompareAndSwap(keys, keys+1) {
			return true
		}
	}
	return false
}

// evict removes the key that would expire first, unless another caller has made room.
func (st *store[K, V]) evict() {
	first, earliest, expiries := uint8(0), int64(Never), &st.bound.firstExpiry
	for i := range expiries {
		if expiry := expiries[i].Load(); expiry < earliest {
			first, earliest = uint8(i), expiry
		}
	}
	s := &st.shards[first]
	s.mu.Lock()
	defer s.mu.Unlock()
	if heap := st.bound.candidates[first]; len(heap) > 0 && st.bound.keys.Load() == st.bound.maxKeys {
		s.remove(st.hasher.Hash(heap[0].entry.Key), heap[0].entry)
		st.noteRemoved(first, 1)
	}
}

// removeExpired cleans shard i, and returns how many entries it looked at and left.
func (st *store[K, V]) removeExpired(i uint8, now Instant) (visited, left int) {
	s := &st.shards[i]
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.table.Len()
	visited, left = s.removeExpired(st.expiryOf, now), s.table.Len()
	if st.bound != nil && left < held {
		st.noteRemoved(i, held-left)
	}
	return visited, left
}

// The methods below keep the bound up to date. They expect the lock of shard i to be held.

func (st *store[K, V]) noteChanged(i uint8, changed candidate[K, V]) {
	st.bound.candidates[i] = st.bound.candidates[i].push(changed)
	if heap := st.bound.candidates[i]; heap[0].entry == changed.entry || st.isMostlyOutdated(i) {
		st.dropOutdated(i)
	}
}

func (st *store[K, V]) noteRemoved(i uint8, keys int) {
	st.bound.keys.Add(-int64(keys))
	st.dropOutdated(i)
}

func (st *store[K, V]) dropOutdated(i uint8) {
	heap, table := st.bound.candidates[i], &st.shards[i].table
	if st.isMostlyOutdated(i) { // it is quicker to start again
		clear(heap)
		heap = heap[:0]
		if cap(heap) > 8*(table.Len()+1) {
			heap = nil
		}
		table.Sweep(func(entry *index.Entry[K, V]) bool {
			heap = heap.push(candidate[K, V]{st.expiryOf(entry.Value), entry})
			return false
		})
	}
	for len(heap) > 0 && !st.isCurrent(table, heap[0]) {
		heap = heap.dropFirst()
	}
	first := Never
	if len(heap) > 0 {
		first = min(heap[0].expiry, Never-1)
	}
	st.bound.candidates[i] = heap
	st.bound.firstExpiry[i].Store(int64(first))
}

func (st *store[K, V]) isMostlyOutdated(i uint8) bool {
	return len(st.bound.candidates[i]) > 2*st.shards[i].table.Len()+1
}

func (st *store[K, V]) isCurrent(table *index.Table[K, V], c candidate[K, V]) bool {
	return st.expiryOf(c.entry.Value) == c.expiry && table.Find(st.hasher.Hash(c.entry.Key), c.entry.Key) == c.entry
}
