// Package recent is a small map that forgets. For a large one that many goroutines
// share, see package expiring.
package recent

import "time"

// A Map keeps each entry for one to two periods after it was last put, or for less
// if Limit others are put in one period. It forgets a generation at a time, so it
// needs no timer and gives its memory back. It is not safe for concurrent use.
type Map[K comparable, V any] struct {
	Period time.Duration
	Limit  int

	young, old map[K]V   // a key is in at most one of them
	born       time.Time // when young began
}

// Age forgets the entries whose time has passed. Call it before Get or Put.
func (m *Map[K, V]) Age(now time.Time) {
	switch elapsed := now.Sub(m.born); {
	case elapsed >= 2*m.Period:
		m.young, m.old, m.born = nil, nil, now
	case elapsed >= m.Period:
		m.young, m.old, m.born = nil, m.young, m.born.Add(m.Period)
	case elapsed < 0: // the clock was set back
		m.born = now
	}
}

// Get returns key's value, or the zero V and false.
func (m *Map[K, V]) Get(key K) (V, bool) {
	if value, ok := m.young[key]; ok {
		return value, true
	}
	value, ok := m.old[key]
	return value, ok
}

// Put stores a value, and starts its time afresh.
func (m *Map[K, V]) Put(key K, value V) {
	delete(m.old, key)
	if m.young == nil {
		m.young = map[K]V{}
	}
	m.young[key] = value
	if len(m.young) >= m.Limit {
		m.young, m.old = nil, m.young
	}
}

// Delete forgets key now.
func (m *Map[K, V]) Delete(key K) {
	delete(m.young, key)
	delete(m.old, key)
}

// Len returns the number of entries, which is less than twice the Limit.
func (m *Map[K, V]) Len() int { return len(m.young) + len(m.old) }

// All yields every entry, in no order.
func (m *Map[K, V]) All(yield func(K, V) bool) {
	for _, generation := range [...]map[K]V{m.old, m.young} {
		for key, value := range generation {
			if !yield(key, value) {
				return
			}
		}
	}
}
