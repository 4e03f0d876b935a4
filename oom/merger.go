package oom

import (
	"slices"
	"time"

	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

const (
	// outageWait replaces the usual waits while we cannot see the pods, and catchUpWait follows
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
	log   logGaps

	podsStaleAt    time.Time // the last time at which the pods were not current
	podsWereListed bool
}

func (m *merger) waiting() bool { return len(m.kills)+len(m.ends) > 0 }

// addKill takes the next kill of the log. Call settle after the last of a read.
func (m *merger) addKill(k *logKill, out *findings) {
	k.places = kmsg.Places(k.Cgroup)
	if n := len(m.kills) - 1; k.Amends {
		if n < 0 || m.kills[n].Stamp != k.Stamp || m.kills[n].PID != k.PID {
			k.amendSettled(m.pods)
			return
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
		m.kills[0].settle(m.pods, &m.log, doneWaiting, out)
		m.kills = slices.Delete(m.kills, 0, 1)
	}
	m.kills = append(m.kills, k)
}

// addEnd takes a record from a container's status. Call settle after it.
func (m *merger) addEnd(end heldEnd, out *findings) {
	if len(m.ends) == maxWaiting {
		m.ends[0].settle(&m.log, doneWaiting, out)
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
func (m *merger) settle(over waitOver, out *findings) {
	var last *logKill
	if len(m.kills) > 0 {
		last = m.kills[len(m.kills)-1]
	}
	m.kills = slices.DeleteFunc(m.kills, func(k *logKill) bool {
		if k.Cgroup == "" && k != last {
			return k.settle(m.pods, &m.log, doneWaiting, out) // no line can add to it now
		}
		return k.settle(m.pods, &m.log, over, out)
	})
	m.ends = slices.DeleteFunc(m.ends, func(end heldEnd) bool { return end.settle(&m.log, over, out) })
	if !m.waiting() {
		m.kills, m.ends = nil, nil
	}
}

// sandboxKilled takes an Event's word that the pod's sandbox was killed. If the log has
// shown that kill first, it is reported now.
func (m *merger) sandboxKilled(pod *podState, out *findings) {
	m.kills = slices.DeleteFunc(m.kills, func(k *logKill) bool {
		found := k.pod == pod && k.news && pod.log.find(k.place.ContainerID) == nil && k.seemsSandbox()
		if found {
			k.reportSandbox(out)
		}
		return found
	})
}
