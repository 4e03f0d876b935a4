// Package expiring is a concurrent map whose entries expire. It has no goroutine
// and no timer: its callers share the cleaning, a little each.
package expiring

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/index"
)

// An Instant is the time since a Map was made. Reading one costs half as much as
// reading a time.Time, and storing one a third.
type Instant = time.Duration

// Never is the last Instant.
const Never = Instant(math.MaxInt64)

// Add returns a + b, or the nearest value that does not overflow.
func Add(a, b time.Duration) time.Duration {
	switch sum := a + b; {
	case b > 0 && sum < a:
		return Never
	case b < 0 && sum > a:
		return -Never
	default:
		return sum
	}
}

// With this many shards, cleaning or growing one of a million-key map takes a
// fraction of a millisecond.
const (
	shardBits  = 8
	shardCount = 1 << shardBits
)

// Options configure a Map.
type Options[V any] struct {
	Clock clock.Clock
	// Expiry returns the last instant at which a value is needed.
	Expiry func(V) Instant
	// Lifetime is about how long values live. It sets the pace of cleaning.
	Lifetime time.Duration
	// MaxKeys bounds the number of keys. Zero: no bound.
	MaxKeys int
}

// A Map may hold a value for a while after its expiry, so callers that care
// check the value that they get.
type Map[K comparable, V any] struct {
	opts   Options[V]
	epoch  time.Time
	hasher index.Hasher[K]
	shards *[shardCount]shard[K, V]

	cleanAt  atomic.Int64 // the Instant at which the next pass is due
	cleaning sync.Mutex
	cursor   int // the shard that the pass has reached

	keys    atomic.Int64 // counted only under MaxKeys, since all CPUs would contend for it
	waiters waiters[K]
}

// New returns an empty Map.
func New[K comparable, V any](opts Options[V]) *Map[K, V] {
	return &Map[K, V]{opts: opts, epoch: opts.Clock.Now(), hasher: index.NewHasher[K](), shards: new([shardCount]shard[K, V])}
}

// Now reads the clock, and does some cleaning if that is due.
func (m *Map[K, V]) Now() Instant {
	return m.reached(m.opts.Clock.Since(m.epoch))
}

// NowAndAge is Now, and the time since event by the same reading. An event from
// outside has only wall time, which may have jumped since the Map was made.
func (m *Map[K, V]) NowAndAge(event time.Time) (now Instant, age time.Duration) {
	t := m.opts.Clock.Now()
	return m.reached(t.Sub(m.epoch)), max(t.Sub(event), -Never)
}

// Get returns key's value, or the zero V and false.
func (m *Map[K, V]) Get(key K) (value V, ok bool) {
	hash, s := m.locate(key)
	s.mu.Lock()
	entry := s.table.Find(hash, key)
	if entry != nil {
		value = entry.Value
	}
	s.mu.Unlock()
	if entry == nil {
		m.cleanSometimes()
	}
	return value, entry != nil
}

// Vacant reports, at no cost, that a Map with MaxKeys holds nothing.
func (m *Map[K, V]) Vacant() bool { return m.opts.MaxKeys > 0 && m.keys.Load() == 0 }

// Update stores and returns what change makes of key's value, or of the zero V.
// change runs under a lock. At MaxKeys, a new key takes the place of the one
// that would expire first.
func (m *Map[K, V]) Update(key K, change func(V) V) V {
	hash, s := m.locate(key)
	s.mu.Lock()
	entry := s.table.Find(hash, key)
	for entry == nil {
		if m.admit() {
			entry = s.insert(hash, key)
			break
		}
		s.mu.Unlock()
		m.evict()
		s.mu.Lock()
		entry = s.table.Find(hash, key)
	}
	value := change(entry.Value)
	entry.Value = value
	s.cover(m.opts.Expiry(value))
	s.mu.Unlock()
	return value
}

// Delete removes key and wakes those who Wait for it. If keep is not nil, it runs
// under a lock and may save the value, changed or not.
func (m *Map[K, V]) Delete(key K, keep func(*V) bool) {
	hash, s := m.locate(key)
	s.mu.Lock()
	entry := s.table.Find(hash, key)
	switch {
	case entry == nil:
	case keep != nil && keep(&entry.Value):
		s.cover(m.opts.Expiry(entry.Value))
	default:
		s.remove(hash, entry)
		m.release(1)
	}
	s.mu.Unlock()
	if entry != nil {
		m.waiters.wake(key)
	}
	m.cleanSometimes()
}

// Len removes what has expired and counts the rest.
func (m *Map[K, V]) Len() (keys int) {
	now := m.Now()
	for i := range m.shards {
		_, left := m.expire(&m.shards[i], now)
		keys += left
	}
	if m.opts.MaxKeys > 0 {
		return int(m.keys.Load()) // the sum may count both a key and the one that evicted it
	}
	return keys
}

func (m *Map[K, V]) locate(key K) (uint64, *shard[K, V]) {
	hash := m.hasher.Hash(key)
	return hash, &m.shards[hash>>(64-shardBits)]
}
