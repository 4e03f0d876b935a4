// Package expiring is a concurrent map whose entries expire. It has no goroutine
// and no timer: its callers share the cleaning, a little each.
package expiring

import (
	"context"
	"time"

	"github.com/nodekit/nodekit/clock"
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
	clock   clock.Clock
	epoch   time.Time
	store   store[K, V]
	cleaner cleaner[K, V]
	waiters waiters[K]
}

// New returns an empty Map.
func New[K comparable, V any](opts Options[V]) *Map[K, V] {
	return &Map[K, V]{
		clock:   opts.Clock,
		epoch:   opts.Clock.Now(),
		store:   newStore[K](opts.Expiry, opts.MaxKeys),
		cleaner: cleaner[K, V]{period: opts.Lifetime / 2},
	}
}

// Now reads the clock, and does some cleaning if that is due.
func (m *Map[K, V]) Now() Instant {
	now := m.clock.Since(m.epoch)
	if m.cleaner.isDue(now) {
		m.cleaner.doShare(&m.store, now)
	}
	return now
}

// NowAndAge is Now, and the time since event by the same reading. An event from
// outside has only wall time, which may have jumped since the Map was made.
func (m *Map[K, V]) NowAndAge(event time.Time) (now Instant, age time.Duration) {
	t := m.clock.Now()
	if now = t.Sub(m.epoch); m.cleaner.isDue(now) {
		m.cleaner.doShare(&m.store, now)
	}
	return now, max(t.Sub(event), -Never)
}

// Get returns key's value, or the zero V and false.
func (m *Map[K, V]) Get(key K) (value V, ok bool) {
	hash := m.store.hasher.Hash(key)
	s := &m.store.shards[shardOf(hash)]
	s.mu.Lock()
	entry := s.table.Find(hash, key)
	if entry != nil {
		value = entry.Value
	}
	clean := entry == nil && s.cleaningTurn() // a caller that finds a value reads the clock itself
	s.mu.Unlock()
	if clean {
		m.Now()
	}
	return value, entry != nil
}

// Vacant reports, without a lock, that a Map with MaxKeys holds nothing.
func (m *Map[K, V]) Vacant() bool { return m.store.bound != nil && m.store.bound.keys.Load() == 0 }

// Update stores and returns what change makes of key's value, or of the zero V.
// change runs under a lock, so it must not use the Map. At MaxKeys, a new key takes
// the place of the one that would expire first.
//
// A key that does not equal itself, such as NaN, could never be found or removed,
// so it is not stored.
func (m *Map[K, V]) Update(key K, change func(V) V) (value V) {
	st := &m.store
	hash := st.hasher.Hash(key)
	s := &st.shards[shardOf(hash)]
	s.mu.Lock()
	entry := s.table.Find(hash, key)
	for entry == nil {
		if !Storable(key) {
			s.mu.Unlock()
			return change(value)
		}
		if st.bound == nil || st.bound.admit() {
			entry = s.insert(hash, key)
			break
		}
		s.mu.Unlock()
		st.evict()
		s.mu.Lock()
		entry = s.table.Find(hash, key)
	}
	value = change(entry.Value)
	entry.Value = value
	expiry := st.expiryOf(value)
	s.widenBounds(expiry)
	if st.bound != nil {
		st.noteChanged(shardOf(hash), candidate[K, V]{expiry, entry})
	}
	s.mu.Unlock()
	return value
}

// Storable reports whether key equals itself. One that has a NaN in it does not.
func Storable[K comparable](key K) bool {
	same := key
	return key == same
}

// Delete removes key and wakes those who Wait for it. If keep is not nil, it runs
// under a lock and may save the value, changed or not.
func (m *Map[K, V]) Delete(key K, keep func(*V) bool) {
	st := &m.store
	hash := st.hasher.Hash(key)
	s := &st.shards[shardOf(hash)]
	s.mu.Lock()
	entry := s.table.Find(hash, key)
	switch {
	case entry == nil:
	case keep != nil && keep(&entry.Value):
		expiry := st.expiryOf(entry.Value)
		s.widenBounds(expiry)
		if st.bound != nil {
			st.noteChanged(shardOf(hash), candidate[K, V]{expiry, entry})
		}
	default:
		s.remove(hash, entry)
		if st.bound != nil {
			st.noteRemoved(shardOf(hash), 1)
		}
	}
	clean := s.cleaningTurn()
	s.mu.Unlock()
	if entry != nil {
		m.waiters.wake(key)
	}
	if clean {
		m.Now()
	}
}

// Len removes what has expired and counts the rest.
func (m *Map[K, V]) Len() (keys int) {
	now := m.Now()
	for i := range shardCount {
		_, left := m.store.removeExpired(uint8(i), now)
		keys += left
	}
	if m.store.bound != nil {
		return int(m.store.bound.keys.Load()) // the sum may count both a key and the one that evicted it
	}
	return keys
}

// Wait waits for the instant that until returns, or returns the context's error.
// It calls until again at that instant, and whenever Delete finds key.
func (m *Map[K, V]) Wait(ctx context.Context, key K, until func(now Instant) Instant) error {
	deleted := m.waiters.join(key)
	defer m.waiters.leave(key, deleted)
	alarm := clock.NewAlarm(m.clock)
	defer alarm.Stop()

	for ctx.Err() == nil {
		now := m.Now()
		at := until(now)
		if at <= now {
			return nil
		}
		alarm.Set(m.epoch.Add(at))
		select {
		case <-alarm.C():
		case <-deleted:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
