package feed

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/informer"
)

// A subscriber is the event handler through which an informer fills a store.
type subscriber[T Object, V any] struct {
	report    func(error)
	wrongType chan error

	// mu guards the rest, and keeps the Handler's calls apart: an informer of several
	// namespaces calls from several goroutines.
	mu      sync.Mutex
	store   *store[T, V]
	lastErr error // the last that OnHealth heard
	closed  bool
}

// subscribe fills the store from source until ctx ends.
func subscribe[T Object, V any](ctx context.Context, source informer.Informer, store *store[T, V], report func(error)) error {
	s := &subscriber[T, V]{store: store, report: report, wrongType: make(chan error, 1)}
	subscription, err := informer.Subscribe(ctx, source, s)
	if err != nil {
		if ctx.Err() != nil {
			return nil // an informer that ran on the same context has stopped, and takes no handlers
		}
		return err
	}
	for synced := subscription.Synced().Done(); err == nil && ctx.Err() == nil; {
		select {
		case <-synced:
			synced = nil
			s.locked(s.endList)
		case err = <-s.wrongType:
		case <-ctx.Done():
		}
	}
	s.locked(func() { s.closed = true })
	return errors.Join(err, subscription.Close())
}

func (s *subscriber[T, V]) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		f()
	}
}

func (s *subscriber[T, V]) endList() {
	if len(s.wrongType) == 0 {
		s.store.endList()
		s.report(s.lastErr)
	}
}

func (s *subscriber[T, V]) withObject(item any, f func(T)) {
	s.locked(func() {
		if obj, err := cast[T](item); err == nil {
			f(obj)
		} else if len(s.wrongType) == 0 {
			s.wrongType <- err
		}
	})
}

func (s *subscriber[T, V]) OnAdd(item any, initial bool) {
	s.withObject(item, func(obj T) { s.store.see(obj, initial) })
}

func (s *subscriber[T, V]) OnUpdate(_, item any) { s.OnAdd(item, false) }

func (s *subscriber[T, V]) OnDelete(item any) {
	tombstone, missed := item.(cache.DeletedFinalStateUnknown)
	if !missed {
		s.withObject(item, func(obj T) { s.store.remove(nameOf(obj), obj) })
	} else if name, err := cache.ParseObjectName(tombstone.Key); err == nil {
		var unknown T
		s.locked(func() { s.store.remove(types.NamespacedName(name), unknown) })
	}
}

func (s *subscriber[T, V]) OnHealth(err error) {
	s.locked(func() {
		if s.lastErr = err; err != nil || s.store.listed {
			s.report(err)
		}
	})
}
