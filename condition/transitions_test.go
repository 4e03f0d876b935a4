package condition_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekit/nodekit/condition"
)

func TestOnTransitionHearsEachStatusChangeInOrder(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.put(condition.Condition{Type: disk, Status: no, TTL: 3 * time.Second})
		r.put(condition.Condition{Type: network, Status: no, TTL: 2 * time.Second})
		synctest.Sleep(time.Minute)
		r.run()
		r.set(disk, yes)
		r.put(condition.Condition{Type: disk, Status: yes, Message: "no transition"})
		r.remove(disk)
		equal(r.t, "heard", r.heard.String(), `DiskFailing >False
example.com/LinkDown >False
example.com/LinkDown False>Unknown
DiskFailing False>Unknown
DiskFailing Unknown>True
DiskFailing True>
`)
	})
}

func TestOnTransitionHearsAnExpiryWhileTheServerHangs(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.inject(hang)
		r.run()
		r.put(condition.Condition{Type: disk, Status: no, TTL: time.Second})
		synctest.Sleep(time.Second)
		equal(r.t, "heard", r.heard.String(), "DiskFailing >False\nDiskFailing False>Unknown\n")
	})
}

func TestOnTransitionMayUseTheManager(t *testing.T) {
	var current *rig
	inBubble(t, condition.Options{OnTransition: func(_, cur condition.Condition) {
		if cur.Type == disk {
			equal(t, "Set", current.Set(condition.Condition{Type: network, Status: cur.Status}), nil)
			equal(t, "Flush", current.flush(time.Minute), nil)
		}
	}}, func(r *rig) {
		current = r
		r.run()
		r.set(disk, yes)
		r.wantStored(network, yes)
	})
}

func TestAStuckOnTransitionHoldsUpNothingAndItsBacklogIsBounded(t *testing.T) {
	var release chan struct{}
	var calls int
	var last condition.Condition
	inBubble(t, condition.Options{OnTransition: func(old, cur condition.Condition) {
		<-release
		if old.Status != last.Status || old.Status == cur.Status {
			t.Errorf("after %s came %s to %s", last.Status, old.Status, cur.Status)
		}
		calls, last = calls+1, cur
	}}, func(r *rig) {
		release = make(chan struct{})
		r.run()
		r.set(disk, unknown)
		for i := range 40_000 {
			r.check(r.Set(condition.Condition{Type: disk, Status: flip(i)}))
		}
		r.put(condition.Condition{Type: disk, Status: unknown, TTL: time.Minute, Message: "last"})
		synctest.Sleep(5 * time.Second)
		r.wantStored(disk, unknown)

		close(release)
		r.check(r.stop())
		equal(r.t, "calls", calls, 1+16384)
		equal(r.t, "last call", last.Message, "last")
	})
}

func TestRunDeliversEveryTransitionBeforeItReturns(t *testing.T) {
	var heard lines
	inBubble(t, condition.Options{OnTransition: func(_, cur condition.Condition) {
		time.Sleep(time.Second)
		_, _ = heard.Write([]byte(cur.Status))
	}}, func(r *rig) {
		r.run()
		for i := range 20 {
			r.set(disk, flip(i))
		}
		r.check(r.stop())
		equal(r.t, "heard", heard.String(), strings.Repeat("TrueFalse", 10))
	})
}
