package oom

import "time"

// This file has the rules by which a kill from the log and a container's end in a status
// become one record. Each settle method reports whether its wait is over.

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
)

// A waitOver says whether a wait that began at since has had its time.
type waitOver func(since time.Time, wait time.Duration) bool

func stillWaiting(time.Time, time.Duration) bool { return false }
func doneWaiting(time.Time, time.Duration) bool  { return true }

// settle reports, counts or drops the kill, if enough is known or its wait is over.
func (k *logKill) settle(pods *podTable, log *logGaps, over waitOver, out *findings) bool {
	switch {
	case k.Cgroup == "":
		if !k.waited(lineWait, over) {
			return false
		}
		log.addUnattributed(k.time)
		k.count(&out.unattributed)
		return true
	case !k.locate(pods):
		if len(k.places) > 0 && !k.waited(statusWait, over) {
			return false
		}
		k.count(&out.outOfScope)
		return true
	case k.place.Monitor:
		k.report(k.processRecord(""), out)
		return true
	}
	if inst := k.pod.log.find(k.place.ContainerID); inst != nil {
		return k.settleIn(inst, log, k.waited(statusWait, over), out)
	}
	return k.settleUnnamed(over, out)
}

func (k *logKill) waited(wait time.Duration, over waitOver) bool {
	switch {
	case k.pod != nil && k.pod.log.deleted: // no status will come
		wait = lineWait
	case k.backlog: // it has waited since it happened, but the pods need a moment to arrive
		wait = max(wait-k.readAt.Sub(k.time), min(wait, 2*lineWait))
	}
	return over(k.readAt, wait)
}

// locate reports whether the kill is in a pod of the scope. It takes the outermost pod
// that we know, since a container can give any name to a cgroup of its own.
func (k *logKill) locate(pods *podTable) bool {
	for i := 0; k.pod == nil && i < len(k.places); i++ {
		pod := pods.find(podKey(k.places[i].PodUID))
		if pod != nil && (pod.log.leftScopeAt.IsZero() || k.time.Before(pod.log.leftScopeAt)) {
			k.pod, k.place = pod, k.places[i]
		}
	}
	return k.pod != nil
}

// settleIn decides whether the container died of the kill or outlived it.
func (k *logKill) settleIn(inst *instance, log *logGaps, overdue bool, out *findings) bool {
	if k.memory == nil {
		k.memory = new(inst.memory)
	}
	var died bool
	switch {
	case k.killedContainer():
		died = true
	case k.followed: // the container lived to have another kill
	case overdue, inst.ended && (!k.backlog || !log.readingBacklog):
		died = inst.end != reportedWithLog && inst.diedOf(k.time, k.AnonBytes)
	default:
		return false
	}

	// A record from the status came first. It stands for the last kill in its container,
	// unless the container died of one that the log could not attribute.
	if inst.end == reportedByStatus && (died || !k.followed) {
		lookedFatal := !died && inst.statusKind == Killed
		if lookedFatal && !overdue {
			return false // the log may be about to show a later kill
		}
		if !lookedFatal || !log.hasKillAt(inst.finishedAt) {
			inst.end, inst.groupKilled = reportedWithLog, k.killedContainer()
			return true
		}
	}

	switch {
	case died && inst.end == notReported:
		inst.end = reportedWithLog
		k.pod.kills.add(killID{container: inst.container, containerID: inst.id})
		k.report(k.pod.record(Killed, inst.container, inst.containerID), out)
	case !died && !inst.groupKilled:
		inst.lastProcessKilled = k.time
		k.report(k.processRecord(inst.container), out)
	}
	inst.groupKilled = inst.groupKilled || k.killedContainer()
	return true
}

// amendSettled takes the group of a kill that was settled without it. The kernel can
// choose again among the processes that are dying, and those are no further kills.
func (k *logKill) amendSettled(pods *podTable) {
	if k.locate(pods) && k.killedContainer() {
		if inst := k.pod.log.find(k.place.ContainerID); inst != nil {
			inst.groupKilled = true
		}
	}
}

// settleUnnamed is for a kill in a container that no status names, which may be a sandbox.
func (k *logKill) settleUnnamed(over waitOver, out *findings) bool {
	pod, wait := k.pod, nameWait
	if k.seemsSandbox() {
		wait = statusWait
	}
	switch {
	case k.isSandbox():
		k.reportSandbox(out)
	case !k.waited(wait, over):
		return false
	case k.backlog && (k.readAt.Sub(k.time) > wait || len(pod.log.list) > 0) && !k.hasOneID():
		// The status may have named the container once: a crash loop pushes one out
		// within seconds. An earlier Observer has then reported this kill, under an ID
		// that we cannot work out.
		k.count(&out.unattributed)
	case pod.log.creationFails || pod.log.creationFailedAt.After(k.time):
		// One record from the status stands for all the runtime's attempts.
	case k.seemsSandbox():
		k.reportSandbox(out)
	default:
		k.reportUnnamed(out)
	}
	return true
}

// hasOneID reports whether a kill in an unnamed container gets the ID that it would
// get if a status named the container.
func (k *logKill) hasOneID() bool {
	switch {
	case k.seemsSandbox():
		return len(k.pod.log.list) == 0
	case k.killedContainer():
		return len(k.pod.roles) == 1 && k.pod.log.runtime != ""
	}
	return k.followed
}

func (k *logKill) reportUnnamed(out *findings) {
	pod, container := k.pod, ""
	if len(pod.roles) == 1 {
		container = pod.roles[0].name
	}
	// A container that lived on would have been named while we waited for a status.
	if died := k.killedContainer() || !k.followed && !pod.log.deleted; !died {
		k.report(k.processRecord(container), out)
	} else if pod.kills.add(killID{container: container, containerID: k.place.ContainerID}) {
		k.report(pod.record(Killed, container, pod.log.runtime+k.place.ContainerID), out)
	}
}

// A heldEnd is a record from a container's status, for which the log may have a better
// one, or may have given one already.
type heldEnd struct {
	record   Record
	instance *instance
	heldAt   time.Time
	backlog  bool // the container ended before the start
}

// settle reports or drops the record, if enough is known or its wait is over.
func (end *heldEnd) settle(log *logGaps, over waitOver, out *findings) bool {
	inst, overdue := end.instance, over(end.heldAt, statusWait)
	if inst.end == reportedWithLog {
		return true
	}
	if end.backlog && log.readingBacklog && !overdue {
		return false
	}
	// Once a process has been killed in a container, the runtime says OOMKilled however
	// it ends. That is news only if there was another kill at the end.
	if !inst.lastProcessKilled.IsZero() {
		if end.record.Kind == ProcessKilled || inst.diedOf(inst.lastProcessKilled, 0) {
			return true
		}
		if !log.hasKillAt(inst.finishedAt) {
			return overdue
		}
	}
	inst.end, inst.statusKind = reportedByStatus, end.record.Kind
	out.add(end.record)
	return true
}
