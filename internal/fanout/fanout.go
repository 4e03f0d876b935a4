// Package fanout hands the events of one watch to several event handlers, as a
// shared informer does.
package fanout

import (
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/informer"
)

// A Fanout holds the present objects, for handlers that are added late. One
// goroutine calls Start, then Put, Delete and SetHealth, and then Stop. The other
// methods are for any goroutine.
type Fanout struct {
	name    string
	workers sync.WaitGroup

	mu               sync.Mutex // guards the fields below; never held during a call or a send
	objects          map[cache.ObjectName]metav1.Object
	listeners        []*Listener // replaced, never changed in place
	health           call        // the last; nil before the first
	started, stopped bool
}

// New returns a Fanout of the objects that name describes.
func New(name string) *Fanout {
	return &Fanout{name: name, objects: map[cache.ObjectName]metav1.Object{}}
}

// Add adds a handler. After Stop, it is never called.
func (f *Fanout) Add(handler cache.ResourceEventHandler) *Listener {
	l := &Listener{
		name: f.name, handler: handler, queue: make(chan call, queueSize),
		synced: make(chan struct{}), removed: make(chan struct{}), done: make(chan struct{}),
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped {
		close(l.done)
		return l
	}
	for _, obj := range f.objects {
		l.replay = append(l.replay, func(l *Listener) { l.handler.OnAdd(obj, true) })
	}
	if f.health != nil {
		l.replay = append(l.replay, f.health)
	}
	f.listeners = append(slices.Clip(f.listeners), l)
	if f.started {
		f.workers.Go(l.run)
	}
	return l
}

// Remove drops a handler and the events that wait for it.
func (f *Fanout) Remove(l *Listener) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.Index(f.listeners, l)
	if i < 0 {
		return
	}
	f.listeners = slices.Concat(f.listeners[:i], f.listeners[i+1:])
	close(l.removed)
	if !f.started {
		close(l.done)
	}
}

// Err says if a handler holds up the events.
func (f *Fanout) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.listeners {
		if len(l.queue) == queueSize {
			return fmt.Errorf("%s: a handler of type %T is %d events behind", f.name, l.handler, queueSize)
		}
	}
	return nil
}

// Start starts the handlers' goroutines.
func (f *Fanout) Start() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = true
	for _, l := range f.listeners {
		f.workers.Go(l.run)
	}
}

// Stop waits until the handlers have had every event.
func (f *Fanout) Stop() {
	f.mu.Lock()
	f.stopped, f.objects = true, nil
	for _, l := range f.listeners {
		close(l.queue)
	}
	f.mu.Unlock()
	f.workers.Wait()
}

// Put delivers a version of an object.
func (f *Fanout) Put(obj metav1.Object, initial bool) {
	f.publish(func() call {
		name := cache.MetaObjectToName(obj)
		old, known := f.objects[name]
		f.objects[name] = obj
		if known {
			return func(l *Listener) { l.handler.OnUpdate(old, obj) }
		}
		return func(l *Listener) { l.handler.OnAdd(obj, initial) }
	})
}

// Delete delivers a deletion. If that was missed, obj is the last version seen.
func (f *Fanout) Delete(obj metav1.Object, missed bool) {
	f.publish(func() call {
		name := cache.MetaObjectToName(obj)
		delete(f.objects, name)
		if missed {
			return func(l *Listener) { l.handler.OnDelete(cache.DeletedFinalStateUnknown{Key: name.String(), Obj: obj}) }
		}
		return func(l *Listener) { l.handler.OnDelete(obj) }
	})
}

// SetHealth delivers a failure or a recovery, and whether the initial list is complete.
func (f *Fanout) SetHealth(err error, synced bool) {
	f.publish(func() call {
		f.health = func(l *Listener) {
			if handler, ok := l.handler.(informer.HealthHandler); ok {
				handler.OnHealth(err)
			}
			if synced && !l.HasSynced() {
				close(l.synced)
			}
		}
		return f.health
	})
}

// publish makes a change under the lock, so that a handler which is being added
// learns of it once: from its replay, or from the call that change returns.
func (f *Fanout) publish(change func() call) {
	f.mu.Lock()
	deliver, listeners := change(), f.listeners
	f.mu.Unlock()
	for _, l := range listeners {
		select {
		case l.queue <- deliver:
		case <-l.removed:
		}
	}
}
