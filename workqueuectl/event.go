package workqueuectl

import (
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// An event is one notification of an informer, with its type checked.
type event[T metav1.Object] struct {
	kind eventKind
	old  T // updates only
	cur  T // for a deletion, the last known state
}

type eventKind uint8

const (
	initial eventKind = iota // an object of the initial list
	created
	updated
	resync // an update that changed nothing
	deleted
)

// hasOld reports whether the informer called e an update.
func (e event[T]) hasOld() bool { return e.kind == updated || e.kind == resync }

// cause is what e asks of a key that is not its object's own.
func (e event[T]) cause() cause {
	switch e.kind {
	case initial:
		return listed
	case resync:
		return resynced
	default:
		return changed
	}
}

// ownCause is what e asks of its object's own key. Only what a failing handler
// does not usually write itself gets past the backoff.
func (e event[T]) ownCause() cause {
	switch {
	case e.kind == created, e.kind == deleted:
		return replaced
	case e.kind == updated && (GenerationChanged(e.old, e.cur) || deletionBegan(e.old, e.cur)):
		return urgent
	default:
		return e.cause()
	}
}

func deletionBegan(old, cur metav1.Object) bool {
	return old.GetDeletionTimestamp() == nil && cur.GetDeletionTimestamp() != nil
}

// unchanged also compares the content, since the fake clientset never advances a version.
func unchanged(old, cur metav1.Object) bool {
	return old.GetResourceVersion() == cur.GetResourceVersion() && reflect.DeepEqual(old, cur)
}

// An eventHandler turns an informer's notifications into events.
type eventHandler[T metav1.Object] struct {
	feed   *feed
	handle func(event[T])
}

func (h eventHandler[T]) OnAdd(obj any, isInInitialList bool) {
	kind := created
	if isInInitialList {
		kind = initial
	}
	if cur, ok := h.typed(obj); ok {
		h.deliver(event[T]{kind: kind, cur: cur})
	}
}

func (h eventHandler[T]) OnUpdate(oldObj, newObj any) {
	old, oldOK := h.typed(oldObj)
	cur, curOK := h.typed(newObj)
	switch {
	case !oldOK || !curOK:
	case old.GetUID() != cur.GetUID(): // a relist hides a deletion and a creation this way
		h.deliver(event[T]{kind: deleted, cur: old})
		h.deliver(event[T]{kind: created, cur: cur})
	case unchanged(old, cur):
		h.deliver(event[T]{resync, old, cur})
	default:
		h.deliver(event[T]{updated, old, cur})
	}
}

func (h eventHandler[T]) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		if obj = tombstone.Obj; obj == nil {
			return // it had left the store already, so its deletion was delivered
		}
	}
	if last, ok := h.typed(obj); ok {
		h.deliver(event[T]{kind: deleted, cur: last})
	}
}

func (h eventHandler[T]) typed(obj any) (T, bool) {
	typed, ok := obj.(T)
	if !ok {
		h.feed.fail(fmt.Errorf("an informer delivers %T where %v is wanted", obj, reflect.TypeFor[T]()))
	}
	return typed, ok
}

// deliver stops the controller if a filter or key function panics: there is no
// key to retry, and going on would lose the event unseen.
func (h eventHandler[T]) deliver(e event[T]) {
	defer func() {
		if value := recover(); value != nil {
			crash, object := newPanicError(value), cache.MetaObjectToName(e.cur)
			klog.FromContext(h.feed.ctx).Error(oneLineError(crash), "Filter or key function panicked", "object", oneLine(object), "stack", crash.stack)
			h.feed.fail(fmt.Errorf("a filter or key function, on %q: %w", object, crash))
		}
	}()
	if h.feed.ctx.Err() == nil {
		h.handle(e)
	}
}
