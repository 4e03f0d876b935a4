package oom

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/tools/cache"
)

var _ cache.ResourceEventHandler = (*Observer)(nil)

// OnAdd takes a new Pod or Event. One in the initial list is history: see
// [Options.Since].
func (o *Observer) OnAdd(obj any, isInInitialList bool) {
	if pod, ok := obj.(*corev1.Pod); ok && pod != nil {
		o.seePod(pod, identity{}, nil, isInInitialList)
	} else if e, ok := o.evictionIn(obj); ok {
		o.seeEvent(&e, isInInitialList)
	}
}

// OnUpdate takes a new version of a Pod or Event.
func (o *Observer) OnUpdate(oldObj, newObj any) {
	if pod, ok := newObj.(*corev1.Pod); ok && pod != nil {
		o.updatePod(oldObj, pod)
	} else {
		o.updateEvent(oldObj, newObj)
	}
}

// OnDelete takes the final state of a Pod or Event, or a tombstone that holds one.
func (o *Observer) OnDelete(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	// An Event that expires has nothing to add to what it said before.
	if pod, ok := obj.(*corev1.Pod); ok && pod != nil {
		id := identityOf(pod)
		o.seePod(pod, id, nil, false)
		o.releasePod(id.key)
	}
}

func (o *Observer) updatePod(oldObj any, pod *corev1.Pod) {
	switch old, ok := oldObj.(*corev1.Pod); {
	case !ok || old == nil:
		o.seePod(pod, identity{}, nil, false)
	case showsOOM(pod) || !sameIdentity(old, pod):
		o.seePod(pod, identityOf(old), func(container string) (instance, bool) { return runningIn(old, container) }, false)
	}
}

// updateEvent skips what the old version told, since a resync can repeat an
// Event after its pod is forgotten.
func (o *Observer) updateEvent(oldObj, newObj any) {
	if e, ok := o.evictionIn(newObj); ok {
		if old, told := o.evictionIn(oldObj); !told || old.key() != e.key() {
			o.seeEvent(&e, false)
		}
	}
}

// evictionIn reads either kind of Event. It complains of other objects, or an
// informer of the wrong type would look like a cluster with no kills.
func (o *Observer) evictionIn(obj any) (eviction, bool) {
	switch event := obj.(type) {
	case *corev1.Event:
		return evictionInEvent(event)
	case *eventsv1.Event:
		return evictionInV1Event(event)
	}
	if obj != nil && o.strangeLogs.AllowN(o.clock.Now(), 1) {
		o.log().Error(fmt.Errorf("got a %T, want a Pod or an Event", obj), "OOM observer is ignoring objects")
	}
	return eviction{}, false
}

// seePod takes a version of a pod, from a handler method or from Run. was and
// before are of the last version with that name, and zero if there was none.
func (o *Observer) seePod(pod *corev1.Pod, was identity, before lookup, history bool) {
	id := identityOf(pod)
	if id == was && !showsOOM(pod) {
		return
	}
	if id.key != was.key && was != (identity{}) {
		o.releasePod(was.key)
		before = nil
	}
	now := o.clock.Now()
	o.mu.Lock()
	records := o.seen.pod(make([]Record, 0, 1), pod, id, before, now)
	o.mu.Unlock()
	o.publish(records, history, now)
}

func (o *Observer) releasePod(key podKey) {
	now := o.clock.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.seen.release(key, now)
}

func (o *Observer) seeEvent(e *eviction, history bool) {
	now := o.clock.Now()
	o.mu.Lock()
	records := o.seen.event(make([]Record, 0, 1), e, now)
	o.mu.Unlock()
	o.publish(records, history, now)
}

// knowsPod reports whether a pod has been seen, and is not long gone.
func (o *Observer) knowsPod(key podKey) bool {
	now := o.clock.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.seen.age(now)
	return o.seen.find(key) != nil
}
