package oom

import (
	"slices"
	"time"

	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

// How long a kill from the log waits.
const (
	// lineWait is for the line that makes it a group kill.
	lineWait = time.Second
	// statusWait is for a status that says whether the container died. On a real node
	// that took 3 seconds at the median, and 25 at most.
	statusWait = 30 * time.Second
	// nameWait is for a status that names the container at all. The kubelet writes none
	// while it starts the pod's other containers.
	nameWait = 90 * time.Second
	// outageWait replaces those while we cannot see the pods, and catchUpWait follows
	// when we can again.
	outageWait  = 5 * time.Minute
	catchUpWait = 3 * time.Second
)

// maxWaiting bounds the kills that wait. Past it, the oldest stops waiting.
const maxWaiting = 4096

// A merger gives one record for a kill that both the kernel's log and a pod's status
// can show, in either order. A kill waits here until the other source has had its say.
type merger struct {
	pods *podTable

	kills []*logKill // oldest first
	ends  []heldEnd
	blind blindSpots

	// readingBacklog says that the log may still show kills from before the start.
	readingBacklog bool
	podsStaleAt    time.Time // the last time at which the pods were not current
	podsWereListed bool
}

// A heldEnd is a record from a container's status, for which the log may have a better
// one, or may have given one already.
type heldEnd struct {
	record   Record
	instance *instance
	heldAt   time.Time
	backlog  bool // the container ended before the start
}

// A verdict says whether the wait of a kill or an end, which began at since, is over.
type verdict func(since time.Time, wait time.Duration) bool

func stillWaiting(time.Time, time.Duration) bool { return false }
func doneWaiting(time.Time, time.Duration) bool  { return true }

func (m *merger) waiting() bool { return len(m.kills)+len(m.ends) > 0 }

// addKill takes the next kill of the log. Call settle after the last of a read.
func (m *merger) addKill(k *logKill, out *findings) {
	k.places = kmsg.Places(k.Cgroup)
	if n := len(m.kills) - 1; k.Amends {
		if n < 0 || m.kills[n].Stamp != k.Stamp || m.kills[n].PID != k.PID {
			return // it did not need the group to be settled
		}
		m.kills = m.kills[:n]
	}
	for _, earlier := range slices.Backward(m.kills) {
		if earlier.sameContainer(k) {
			earlier.followed = true
			break
		}
	}
	if len(m.kills) == maxWaiting {
		m.settleKill(m.kills[0], doneWaiting, out)
		m.kills = slices.Delete(m.kills, 0, 1)
	}
	m.kills = append(m.kills, k)
}

// addEnd takes a record from a container's status. Call settle after it.
func (m *merger) addEnd(end heldEnd, out *findings) {
	if len(m.ends) == maxWaiting {
		m.settleEnd(&m.ends[0], doneWaiting, out)
		m.ends = slices.Delete(m.ends, 0, 1)
	}
	m.ends = append(m.ends, end)
}

// expire is settle for the passing of time. podsCurrent says whether the Observer
// sees the pods as they are now.
func (m *merger) expire(now time.Time, podsCurrent bool, out *findings) {
	if !podsCurrent {
		m.podsStaleAt = now
	}
	m.settle(func(since time.Time, wait time.Duration) bool {
		if wait > lineWait && now.Sub(m.podsStaleAt) < catchUpWait {
			// Before the first list we know no pod, so an end to the wait would lose the kill.
			return m.podsWereListed && now.Sub(since) >= outageWait
		}
		return now.Sub(since) >= wait
	}, out)
}

// settle decides what can be decided. The kills go first, so that the log's record wins.
func (m *merger) settle(over verdict, out *findings) {
	var last *logKill
	if len(m.kills) > 0 {
		last = m.kills[len(m.kills)-1]
	}
	m.kills = slices.DeleteFunc(m.kills, func(k *logKill) bool {
		if k.Cgroup == "" && k != last {
			return m.settleKill(k, doneWaiting, out) // no line can add to it now
		}
		return m.settleKill(k, over, out)
	})
	m.ends = slices.DeleteFunc(m.ends, func(end heldEnd) bool { return m.settleEnd(&end, over, out) })
	if !m.waiting() {
		m.kills, m.ends = nil, nil
	}
}

// settleKill reports whether k needs no more attention.
func (m *merger) settleKill(k *logKill, over verdict, out *findings) bool {
	waited := func(wait time.Duration) bool {
		if k.backlog { // most of its wait may have passed before the start
			return over(k.readAt, max(wait-k.readAt.Sub(k.time), min(wait, 2*lineWait)))
		}
		return over(k.readAt, wait)
	}
	if k.Cgroup == "" {
		if !waited(lineWait) {
			return false
		}
		m.blind.addUnattributed(k.time)
		count(&out.unattributed, k)
		return true
	}
	if !m.locate(k) {
		if len(k.places) > 0 && !waited(statusWait) {
			return false
		}
		count(&out.outOfScope, k)
		return true
	}
	switch inst := k.pod.log.find(k.place.ContainerID); {
	case k.place.Monitor:
		k.report(k.processRecord(""), out)
		return true
	case inst != nil:
		return m.settleInContainer(k, inst, waited(k.waitFor(statusWait)), out)
	case k.isSandbox():
		reportSandbox(k, out)
		return true
	case k.seemsSandbox():
		return waited(k.waitFor(statusWait)) && settleUnnamed(k, out)
	default:
		return waited(k.waitFor(nameWait)) && settleUnnamed(k, out)
	}
}

func count(counter *int, k *logKill) {
	if k.news {
		*counter++
	}
}

// waitFor shortens a wait for a status that will not come.
func (k *logKill) waitFor(wait time.Duration) time.Duration {
	if k.pod.log.deleted {
		return lineWait
	}
	return wait
}

// locate reports whether the kill is in a pod of the scope. It takes the outermost pod
// that we know, since a container can give any name to a cgroup of its own.
func (m *merger) locate(k *logKill) bool {
	for i := 0; k.pod == nil && i < len(k.places); i++ {
		pod := m.pods.find(podKey{id: k.places[i].PodUID})
		if pod != nil && (pod.log.leftScopeAt.IsZero() || k.time.Before(pod.log.leftScopeAt)) {
			k.pod, k.place = pod, k.places[i]
		}
	}
	return k.pod != nil
}

// settleInContainer decides whether the container died of k or outlived it.
func (m *merger) settleInContainer(k *logKill, inst *instance, overdue bool, out *findings) bool {
	if k.memory == nil {
		k.memory = new(inst.memory)
	}
	var died bool
	switch {
	case k.killedContainer():
		died = true
	case k.followed:
	case overdue, inst.ended && !(k.backlog && m.readingBacklog):
		died = inst.diedOf(k.time, k.AnonBytes) && (inst.end != reportedWithLog || inst.groupKilled)
	default:
		return false
	}

	// A record from the status stands for the last kill in its container.
	if inst.end == reportedByStatus && !k.followed && !died && inst.statusKind == Killed {
		if !overdue {
			return false // the kill that it died of may be yet to come
		}
		died = !m.blind.mayHide(inst.finishedAt)
	}
	switch {
	case inst.end == reportedByStatus && (died || !k.followed && inst.statusKind == ProcessKilled):
		inst.end = reportedWithLog
	case died && inst.end == notReported:
		inst.end = reportedWithLog
		k.pod.addKill(killMark{container: inst.container, containerID: inst.id})
		k.report(k.pod.record(Killed, inst.container, inst.containerID), out)
	case !died && !inst.groupKilled:
		inst.lastProcessKilled = k.time
		k.report(k.processRecord(inst.container), out)
	}
	inst.groupKilled = inst.groupKilled || k.killedContainer()
	return true
}

// settleUnnamed gives up on a status that names the container of k. It returns true.
func settleUnnamed(k *logKill, out *findings) bool {
	pod := k.pod
	if pod.log.creationFails || pod.log.creationFailedAt.After(k.time) {
		return true // one record from the status stands for all the runtime's attempts
	}
	if k.seemsSandbox() {
		reportSandbox(k, out)
		return true
	}
	var container string
	if len(pod.roles) == 1 {
		container = pod.roles[0].name
	}
	// A container that lived on would have been named by now, if we had been watching.
	if died := k.killedContainer() || !k.followed && !k.backlog && !pod.log.deleted; !died {
		k.report(k.processRecord(container), out)
	} else if pod.addKill(killMark{container: container, containerID: k.place.ContainerID}) {
		k.report(pod.record(Killed, container, pod.log.runtime+k.place.ContainerID), out)
	}
	return true
}

func reportSandbox(k *logKill, out *findings) {
	if !k.pod.once.sandboxKilled {
		k.pod.once.sandboxKilled = true
		k.report(k.pod.sandboxRecord(), out)
	}
}

// sandboxKilled takes an Event's word that the pod's sandbox was killed. If the log has
// shown that kill first, it is reported now.
func (m *merger) sandboxKilled(pod *podState, out *findings) {
	m.kills = slices.DeleteFunc(m.kills, func(k *logKill) bool {
		found := k.pod == pod && k.news && pod.log.find(k.place.ContainerID) == nil && k.seemsSandbox()
		if found {
			reportSandbox(k, out)
		}
		return found
	})
}

// settleEnd reports whether end needs no more attention.
func (m *merger) settleEnd(end *heldEnd, over verdict, out *findings) bool {
	inst, overdue := end.instance, over(end.heldAt, statusWait)
	if inst.end == reportedWithLog {
		return true
	}
	if end.backlog && m.readingBacklog && !overdue {
		return false
	}
	// Once a process has been killed in a container, the runtime says OOMKilled however
	// it ends. That is news only if the log can have missed a kill at the end.
	if !inst.lastProcessKilled.IsZero() {
		if end.record.Kind == ProcessKilled || inst.diedOf(inst.lastProcessKilled, 0) {
			return true
		}
		if !m.blind.mayHide(inst.finishedAt) {
			return overdue
		}
	}
	inst.end, inst.statusKind = reportedByStatus, end.record.Kind
	out.records = append(out.records, end.record)
	return true
}
