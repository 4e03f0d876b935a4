package workqueuectl

import (
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/panics"
)

// An eventHandler turns an informer's notifications into events.
type eventHandler[T metav1.Object] struct {
	subscriptions *subscriptions
	handle        func(event[T])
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
	case old.GetUID() != cur.GetUID(): // after a relist, a deletion and a creation look like this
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
		h.subscriptions.fail(fmt.Errorf("an informer delivers %T where %v is wanted", obj, reflect.TypeFor[T]()))
	}
	return typed, ok
}

// deliver stops the controller if a filter or key function panics: there is no
// key to retry, and going on would lose the event unseen.
func (h eventHandler[T]) deliver(e event[T]) {
	if h.subscriptions.ctx.Err() != nil {
		return
	}
	returned := false
	defer func() {
		if !returned {
			crash, object := panics.New(recover()), cache.MetaObjectToName(e.cur)
			klog.FromContext(h.subscriptions.ctx).Error(errlog.Printable(crash), "Filter or key function panicked",
				"object", errlog.Text(object), "stack", crash.Stack)
			h.subscriptions.fail(fmt.Errorf("a filter or key function, on %q: %w", object, crash))
		}
	}()
	h.handle(e)
	returned = true
}

// unchanged also compares the content, since the fake clientset never advances a version.
func unchanged(old, cur metav1.Object) bool {
	return old.GetResourceVersion() == cur.GetResourceVersion() && reflect.DeepEqual(old, cur)
}
