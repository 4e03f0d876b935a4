package expiring

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/nodekit/nodekit/clock"
)

// Wait waits for the instant that until returns, or returns the context's error.
// It asks again at that instant, and when key is deleted. alone tells until
// whether this is key's only waiter.
func (m *Map[K, V]) Wait(ctx context.Context, key K, until func(now Instant, alone bool) Instant) error {
	deleted := m.waiters.join(key)
	defer m.waiters.leave(key, deleted)
	alarm := clock.NewAlarm(m.opts.Clock)
	defer alarm.Stop()

	for ctx.Err() == nil {
		now := m.Now()
		at := until(now, m.waiters.count(key) == 1)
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

type waiters[K comparable] struct {
	present atomic.Bool // spares Delete the lock
	mu      sync.Mutex
	byKey   map[K]map[chan struct{}]bool
}

func (w *waiters[K]) join(key K) chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey == nil {
		w.byKey = map[K]map[chan struct{}]bool{}
		w.present.Store(true)
	}
	waiter, others := make(chan struct{}, 1), w.byKey[key]
	if others == nil {
		others = map[chan struct{}]bool{}
		w.byKey[key] = others
	}
	others[waiter] = true
	return waiter
}

func (w *waiters[K]) leave(key K, waiter chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(w.byKey[key], waiter); len(w.byKey[key]) == 0 {
		delete(w.byKey, key)
	}
	if len(w.byKey) == 0 {
		w.byKey = nil // a Go map never shrinks
		w.present.Store(false)
	}
}

func (w *waiters[K]) count(key K) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.byKey[key])
}

func (w *waiters[K]) wake(key K) {
	if !w.present.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for waiter := range w.byKey[key] {
		select {
		case waiter <- struct{}{}:
		default:
		}
	}
}
