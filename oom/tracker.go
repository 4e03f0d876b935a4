package oom

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

// A tracker takes what the sources show, and says what is news in it. It does no I/O,
// is told the time, and is not safe for concurrent use.
type tracker struct {
	horizon horizon
	pods    podTable
	merger  *merger // nil unless the Observer has a kernel log
}

func newTracker(since, now time.Time, withLog bool) *tracker {
	t := &tracker{horizon: horizon{since: since.Truncate(time.Second), start: now}, pods: newPodTable()}
	if withLog {
		t.merger = &merger{pods: &t.pods}
	}
	return t
}

// start is called when Run begins, before any source is read.
func (t *tracker) start(now time.Time) {
	t.horizon.start, t.horizon.ownStart = now, true
	if t.merger != nil {
		t.merger.log.readingBacklog = true
	}
}

// seePod takes one version of a pod. before looks into the previous one, or is nil.
func (t *tracker) seePod(pod *corev1.Pod, id identity, before lookup, how arrival, now time.Time, out *findings) {
	t.pods.age(now)
	state := t.pods.hold(id.key)
	state.describe(pod, id)
	if t.merger != nil {
		if state.log == nil {
			state.log = &logState{}
		}
		state.log.deleted, state.log.leftScopeAt = false, time.Time{}
		state.log.update(pod, before, now)
	}

	how = t.horizon.arrivalOf(how, pod.CreationTimestamp.Time)
	for k := range statusKills(pod) {
		if kill := k.id(); state.kills.add(kill) {
			record := statusRecord(state, k, memoryAtEnd(pod, k.status, k.end, before))
			t.reportStatusKill(state, record, kill.containerID, how, now, out)
		}
	}
	if message, at, evicted := evictionInStatus(pod); evicted && !state.once.evicted {
		state.once.evicted = true
		if at = firstKnown(at); t.horizon.isNews(how, at, now) {
			reportEviction(state, message, nil, firstKnown(at, now), out)
		}
	}
	if t.merger != nil {
		t.merger.settle(stillWaiting, out)
	}
}

// statusRecord leaves Time zero if the status gives none.
func statusRecord(pod *podState, k statusKill, memory memory) Record {
	record := pod.record(Killed, k.status.Name, k.instanceID())
	record.RequestBytes, record.LimitBytes = memory.request, memory.limit
	if k.end != nil {
		record.Time, record.Exited, record.ExitCode = firstKnown(k.end.FinishedAt.Time), true, k.end.ExitCode
		if !endedByForce(k.end) {
			record.Kind = ProcessKilled
		}
	}
	return record
}

// reportStatusKill reports a kill that is new in a status, or leaves it to the merger.
func (t *tracker) reportStatusKill(pod *podState, record Record, containerID string, how arrival, now time.Time, out *findings) {
	if !t.horizon.isNews(how, record.Time, now) {
		return
	}
	record.Time = firstKnown(record.Time, now)
	var inst *instance
	if t.merger != nil {
		inst = pod.log.find(containerID)
	}
	if inst != nil {
		t.merger.addEnd(heldEnd{record, inst, now, how != updated && record.Time.Before(t.horizon.start)}, out)
	} else {
		out.add(record)
	}
}

func reportEviction(pod *podState, message string, annotations map[string]string, at time.Time, out *findings) {
	for _, offender := range offenders(make([]offender, 2), message, annotations) {
		record := pod.record(Evicted, offender.container, "evicted")
		record.Time, record.LimitReached, record.UsageBytes = at, NodeLimit, offender.usage
		out.add(record)
	}
}

// releasePod takes the deletion of a pod. leftScope says that it lives on elsewhere.
func (t *tracker) releasePod(key podKey, leftScope bool, now time.Time) {
	t.pods.age(now)
	if pod := t.pods.release(key); pod != nil && pod.log != nil {
		isMirror := podKey(pod.uid) != key // the kubelet makes a new one, and the statuses go on
		if pod.log.deleted = !isMirror; leftScope {
			pod.log.leftScopeAt = now
		}
	}
}

// seeNotice takes what an Event says.
func (t *tracker) seeNotice(n *notice, how arrival, now time.Time, out *findings) {
	t.pods.age(now)
	pod := t.pods.find(n.key)
	if pod == nil {
		pod = &podState{key: n.key, uid: n.uid, namespace: n.namespace, name: n.pod}
		pod.once, _ = t.pods.once.Get(n.key)
	} else if n.reason == sandboxReason && t.merger != nil {
		t.merger.sandboxKilled(pod, out)
	}
	pod.node = cmp.Or(pod.node, n.node)
	news, at := t.horizon.isNews(how, n.time, now), firstKnown(n.time, now)
	if n.reason == evictedReason {
		if news && !pod.once.evicted {
			reportEviction(pod, n.message, n.annotations, at, out)
		}
		pod.once.evicted = true
	} else {
		if news && !pod.once.sandboxKilled {
			record := pod.sandboxRecord()
			record.Time = at
			out.add(record)
		}
		pod.once.sandboxKilled = true
	}
	t.pods.once.Put(n.key, pod.once)
}

// A timedKill is a kill from the kernel's log, with the wall time of its stamp.
type timedKill struct {
	kmsg.Kill
	time time.Time
}

// seeLogKills takes the kills of one read of the kernel's log.
func (t *tracker) seeLogKills(kills []timedKill, now time.Time, out *findings) {
	t.pods.age(now)
	for _, k := range kills {
		backlog := k.time.Before(t.horizon.start)
		t.merger.addKill(&logKill{Kill: k.Kill, time: k.time, readAt: now, backlog: backlog, news: !backlog || t.horizon.asksFor(k.time)}, out)
	}
	t.merger.settle(stillWaiting, out)
}
