package oom

import (
	"maps"
	"time"

	"github.com/nodekit/nodekit/internal/recent"
)

// A podTable remembers each pod for as long as it exists, and a little longer.
type podTable struct {
	live map[podKey]*podState
	peak int // the most pods that live has held

	// departed bridges the lag between the pods, the Events and the kernel's log.
	departed recent.Map[podKey, *podState]
	// kills is for a pod that may come back: one that left the scope, or a mirror pod.
	kills recent.Map[podKey, killSet]
	// once outlasts a pod by the time for which the API server keeps an Event.
	once recent.Map[podKey, reportedOnce]
}

func newPodTable() podTable {
	return podTable{
		live:     map[podKey]*podState{},
		departed: recent.Map[podKey, *podState]{Period: 2 * time.Minute, Limit: 2_000},
		kills:    recent.Map[podKey, killSet]{Period: time.Hour, Limit: 2_000},
		once:     recent.Map[podKey, reportedOnce]{Period: time.Hour, Limit: 50_000},
	}
}

// hold returns a pod's state, and keeps it until release.
func (t *podTable) hold(key podKey) *podState {
	if pod := t.live[key]; pod != nil {
		return pod
	}
	pod, ok := t.departed.Get(key)
	if ok {
		t.departed.Delete(key)
	} else {
		pod = &podState{}
		pod.kills, _ = t.kills.Get(key)
		pod.once, _ = t.once.Get(key)
	}
	t.live[key] = pod
	t.peak = max(t.peak, len(t.live))
	return pod
}

// release lets the state of a pod that is gone expire. It returns that state, or nil.
func (t *podTable) release(key podKey) *podState {
	pod := t.live[key]
	if pod == nil {
		return nil
	}
	delete(t.live, key)
	if len(t.live) < t.peak/4 { // a map never gives memory back
		t.live, t.peak = maps.Collect(maps.All(t.live)), len(t.live)
	}
	t.departed.Put(key, pod)
	if len(pod.kills.marks) > 0 {
		t.kills.Put(key, pod.kills)
	}
	if pod.once != (reportedOnce{}) {
		t.once.Put(key, pod.once)
	}
	return pod
}

// find returns the state of a pod that exists or just did, or nil.
func (t *podTable) find(key podKey) *podState {
	if pod := t.live[key]; pod != nil {
		return pod
	}
	pod, _ := t.departed.Get(key)
	return pod
}

// age forgets what has had its time. Call it before the other methods.
func (t *podTable) age(now time.Time) {
	t.departed.Age(now)
	t.kills.Age(now)
	t.once.Age(now)
}
