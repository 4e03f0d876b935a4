package oom

import (
	"fmt"
	"time"

	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

// A logKill is a kill from the kernel's log that has no record yet.
type logKill struct {
	kmsg.Kill
	places       []kmsg.Place
	time, readAt time.Time
	backlog      bool // it happened before the start
	news         bool // it is to be reported
	followed     bool // the log has a later kill in the same container

	pod    *podState // nil until one of places is found to be in a known pod
	place  kmsg.Place
	memory *memory // what the container had when we first knew which it was
}

// sameContainer compares the innermost containers, which are known from the start.
func (k *logKill) sameContainer(other *logKill) bool {
	return len(k.places) > 0 && len(other.places) > 0 && k.places[len(k.places)-1] == other.places[len(other.places)-1]
}

// killedContainer reports whether the log itself says that the whole container died.
func (k *logKill) killedContainer() bool { return k.Group != "" && k.place.Covers(k.Group) }

// sandboxScore is the oom_score_adj that runtimes give to a running sandbox.
const sandboxScore = -998

// isSandbox reports whether a victim that no status names is surely a sandbox. A
// process in the pod's own cgroup is the virtual machine of a runtime such as Kata.
func (k *logKill) isSandbox() bool {
	return k.place.ContainerID == "" || k.Process == "pause" && k.ScoreAdj == sandboxScore
}

// seemsSandbox reports whether a victim is a sandbox, if no status ever names it. The
// kubelet gives containers a score of -997, or from 2 up. A sandbox that is killed as
// it starts still has the score of the runtime's shim, such as 1.
func (k *logKill) seemsSandbox() bool {
	if !k.HasScoreAdj {
		return k.Process == "pause" || len(k.pod.log.list) == 0 && !k.killedContainer()
	}
	return k.ScoreAdj != -997 && k.ScoreAdj < 2
}

func (k *logKill) limitReached() Limit {
	switch {
	case k.Global || k.place.IsAbovePod(k.LimitCgroup):
		return NodeLimit
	case k.LimitCgroup == k.place.PodCgroup:
		return PodLimit
	case k.place.IsContainer(k.LimitCgroup):
		return ContainerLimit
	}
	return "" // the report was left out, or the container has cgroups of its own
}

// processRecord has an ID that needs nothing but the log, so every reader gives the
// same. The stamp is in it because a long-lived container can use a PID again.
func (k *logKill) processRecord(container string) Record {
	record := k.pod.record(ProcessKilled, container, "")
	record.ID = k.pod.key.recordID("", fmt.Sprintf("%s/%d-%d", k.place.ContainerID, k.PID, k.Stamp.Microseconds()))
	return record
}

// report completes a record with what the log says, and adds it unless it is history.
func (k *logKill) report(record Record, out *findings) {
	record.Time, record.Process, record.LimitReached = k.time.UTC(), k.Process, k.limitReached()
	if k.memory != nil {
		record.RequestBytes, record.LimitBytes = k.memory.request, k.memory.limit
	}
	if k.news {
		out.add(record)
	}
}

func (k *logKill) reportSandbox(out *findings) {
	if !k.pod.once.sandboxKilled {
		k.pod.once.sandboxKilled = true
		k.report(k.pod.sandboxRecord(), out)
	}
}

// count adds a kill that gives no record to a counter, unless it is history.
func (k *logKill) count(counter *int) {
	if k.news {
		*counter++
	}
}
