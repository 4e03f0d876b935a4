package expiring

import (
	"math/rand/v2"
	"time"

	"github.com/nodekit/nodekit/internal/index"
)

const (
	// cleaningShare is the number of entries after which a caller leaves the rest
	// of a pass to the next one.
	cleaningShare = 1024
	// minCleaningPeriod keeps a tiny Lifetime from making every call a pass.
	minCleaningPeriod = 100 * time.Millisecond
)

// cleanSometimes is for calls that have no other use for the clock, which would
// double their cost. Once keys stop changing there may be no other calls.
func (m *Map[K, V]) cleanSometimes() {
	if rand.Uint32()%16 == 0 {
		m.Now()
	}
}

func (m *Map[K, V]) reached(now Instant) Instant {
	if now > Instant(m.cleanAt.Load()) {
		m.clean(now)
	}
	return now
}

func (m *Map[K, V]) clean(now Instant) {
	if !m.cleaning.TryLock() {
		return
	}
	defer m.cleaning.Unlock()
	for work := 0; m.cursor < shardCount; m.cursor++ {
		if work >= cleaningShare {
			return
		}
		visited, _ := m.expire(&m.shards[m.cursor], now)
		work += visited
	}
	m.cursor = 0
	m.cleanAt.Store(int64(Add(now, max(m.opts.Lifetime/2, minCleaningPeriod))))
}

// expire removes what has expired in one shard.
func (m *Map[K, V]) expire(s *shard[K, V], now Instant) (visited, left int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch held := s.table.Len(); {
	case s.latest < now:
		s.table, s.spare = index.Table[K, V]{}, nil
		m.release(held)
	case s.earliest < now:
		visited = held
		m.release(s.sweep(m.opts.Expiry, now-1, held))
	}
	return visited, s.table.Len()
}

// admit takes the room for one more key, if there is any.
func (m *Map[K, V]) admit() bool {
	if m.opts.MaxKeys == 0 {
		return true
	}
	for keys := m.keys.Load(); keys < int64(m.opts.MaxKeys); keys = m.keys.Load() {
		if m.keys.CompareAndSwap(keys, keys+1) {
			return true
		}
	}
	return false
}

func (m *Map[K, V]) release(keys int) {
	if m.opts.MaxKeys > 0 {
		m.keys.Add(-int64(keys))
	}
}

// evict removes the key that would expire first. If the bound that pointed to it
// was out of date it only corrects that, and the caller tries again.
func (m *Map[K, V]) evict() {
	first, earliest := &m.shards[0], Never
	for i := range m.shards {
		s := &m.shards[i]
		s.mu.Lock()
		if s.table.Len() > 0 && s.earliest <= earliest {
			first, earliest = s, s.earliest
		}
		s.mu.Unlock()
	}
	first.mu.Lock()
	defer first.mu.Unlock()
	if m.keys.Load() >= int64(m.opts.MaxKeys) { // else another caller has made room
		m.release(first.sweep(m.opts.Expiry, earliest, 1))
	}
}
