package expiring

import (
	"sync"
	"sync/atomic"
)

// waiters has a channel for each call of Wait. mu guards byKey.
type waiters[K comparable] struct {
	present atomic.Bool // byKey is not empty; lets wake skip the lock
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
