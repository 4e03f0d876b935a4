package oom

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

var _ cache.ResourceEventHandler = (*Observer)(nil)

// OnAdd takes a new Pod or Event. One in the initial list is history: see
// [Options.Since].
func (o *Observer) OnAdd(obj any, isInInitialList bool) {
	if pod, ok := obj.(*corev1.Pod); ok && pod != nil {
		o.seePod(pod, identityOf(pod), identity{}, nil, listedOr(added, isInInitialList))
	} else if n, ok := o.noticeIn(obj); ok {
		o.seeNotice(&n, listedOr(updated, isInInitialList))
	}
}

func listedOr(how arrival, inFirstList bool) arrival {
	if inFirstList {
		return listed
	}
	return how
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
		if showsOOM(pod) {
			o.seePod(pod, id, id, nil, updated)
		}
		o.releasePod(id.key, false)
	}
}

func (o *Observer) updatePod(oldObj any, pod *corev1.Pod) {
	switch old, ok := oldObj.(*corev1.Pod); {
	case !ok || old == nil:
		o.seePod(pod, identityOf(pod), identity{}, nil, updated)
	case !sameIdentity(old, pod):
		o.seePod(pod, identityOf(pod), identityOf(old), lookupIn(old), updated)
	case showsOOM(pod):
		id := identityOf(pod)
		o.seePod(pod, id, id, lookupIn(old), updated)
	}
}

// updateEvent skips what the old version told, since a resync can repeat an
// Event after its pod is forgotten.
func (o *Observer) updateEvent(oldObj, newObj any) {
	if n, ok := o.noticeIn(newObj); ok {
		if old, told := o.noticeIn(oldObj); !told || old.subject != n.subject {
			o.seeNotice(&n, updated)
		}
	}
}

// noticeIn logs an object that is no Event. Otherwise an informer of the wrong type
// would look like a cluster with no kills.
func (o *Observer) noticeIn(obj any) (notice, bool) {
	n, ok, err := noticeIn(obj)
	if err != nil && obj != nil {
		o.wrongLogs.Error(o.log(), o.clock.Now(), fmt.Errorf("%w, want a Pod or an Event", err), "OOM observer is ignoring objects")
	}
	return n, ok
}

// seePod takes a version of a pod, from a handler method or from Run. was and
// before are of the last version with that name, and zero if there was none.
func (o *Observer) seePod(pod *corev1.Pod, id, was identity, before lookup, how arrival) {
	if id.key != was.key && was != (identity{}) {
		o.releasePod(was.key, false)
		before = nil
	}
	o.track(func(now time.Time) (found findings) {
		o.tracker.seePod(pod, id, before, how, now, &found)
		return found
	})
}

func (o *Observer) releasePod(key podKey, leftScope bool) {
	o.track(func(now time.Time) findings {
		o.tracker.releasePod(key, leftScope, now)
		return findings{}
	})
}

func (o *Observer) seeNotice(n *notice, how arrival) {
	o.track(func(now time.Time) (found findings) {
		o.tracker.seeNotice(n, how, now, &found)
		return found
	})
}

// knowsPod reports whether a pod has been seen, and is not long gone.
func (o *Observer) knowsPod(key podKey) (known bool) {
	o.track(func(now time.Time) findings {
		o.tracker.pods.age(now)
		known = o.tracker.pods.find(key) != nil
		return findings{}
	})
	return known
}
