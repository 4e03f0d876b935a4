package condition_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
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

func TestOnTransitionHearsEachChangeAtOnceWhileAWriteIsPending(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.inject(hang)
		r.run()
		for _, status := range []corev1.ConditionStatus{no, yes, no} {
			r.set(disk, status)
		}
		equal(r.t, "heard", r.heard.String(), "DiskFailing >False\nDiskFailing False>True\nDiskFailing True>False\n")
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

func TestChangesThatCancelOutInAFullBacklogAreNotHeard(t *testing.T) {
	var heard []corev1.ConditionStatus
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		r := newRig(t, condition.Options{OnTransition: func(_, cur condition.Condition) {
			<-release
			heard = append(heard, cur.Status)
		}})
		r.run()
		r.set(disk, unknown)
		for i := range 16384 + 1 {
			r.check(r.Set(condition.Condition{Type: disk, Status: flip(i)}))
		}
		close(release)
		r.check(r.stop())
	})
	equal(t, "calls", len(heard), 1+16383)
	equal(t, "the last status", heard[len(heard)-1], yes)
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

func TestAfterARestartTheFirstTransitionStartsFromWhatTheNodeHad(t *testing.T) {
	var olds []condition.Condition
	inBubble(t, condition.Options{OnTransition: func(old, _ condition.Condition) { olds = append(olds, old) }}, func(r *rig) {
		r.server.create(left("Same", yes), left("Other", yes), left("SameThenOther", yes), left("Retired", yes), left("SameThenRetired", yes), left("Late", yes))
		r.set("Same", yes)
		r.set("Other", no)
		r.set("SameThenOther", yes)
		r.set("SameThenOther", no)
		r.remove("Retired")
		r.set("SameThenRetired", yes)
		r.remove("SameThenRetired")
		r.remove("NeverThere")
		r.set("New", no)
		r.run()
		r.set("Late", no)
		r.check(r.stop())
	})
	had := func(typ corev1.NodeConditionType) condition.Condition {
		return condition.Condition{Type: typ, Status: yes, Reason: "Theirs", Message: "from before", Since: longAgo.Time}
	}
	if want := []condition.Condition{had("Other"), had("SameThenOther"), had("Retired"), had("SameThenRetired"), {Type: "New"}, had("Late")}; !slices.Equal(olds, want) {
		t.Errorf("got %+v, want %+v", olds, want)
	}
}

func TestARemovedConditionHasOnlyAType(t *testing.T) {
	for name, order := range map[string]func(r *rig, remove func()){
		"before Run": func(r *rig, remove func()) { remove(); r.run() },
		"after Run":  func(r *rig, remove func()) { r.run(); remove() },
	} {
		var last condition.Condition
		inBubble(t, condition.Options{OnTransition: func(_, cur condition.Condition) { last = cur }}, func(r *rig) {
			r.server.put(disk, yes)
			order(r, func() {
				r.check(r.Adopt(condition.Condition{Type: disk, Status: yes, Reason: "Broken", TTL: time.Hour}))
				r.remove(disk)
			})
		})
		equal(t, name, last, condition.Condition{Type: disk})
	}
}

func TestNoTransitionIsHeardOfANodeThatWasNeverRead(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.deleteNode()
		r.run()
		r.set(disk, yes)
		testkit.ErrorContains(r.t, r.stop(), "not found")
		equal(r.t, "heard", r.heard.String(), "")
	})
}

func TestAnOnTransitionThatPanicsOrExitsIsReportedAndCalledAgain(t *testing.T) {
	for want, crash := range map[string]func(){"panic: oops": func() { panic("oops") }, "runtime.Goexit": runtime.Goexit} {
		calls := 0
		inBubble(t, condition.Options{OnTransition: func(_, _ condition.Condition) {
			if calls++; calls%2 == 0 {
				crash()
			}
		}}, func(r *rig) {
			for i := range 5 {
				r.set(disk, flip(i))
			}
			r.run()
			r.set(disk, unknown)
			r.check(r.stop())
			equal(r.t, "calls", calls, 6)
			equal(r.t, "panics", r.metric("callback_panics_total"), 3)
			equal(r.t, "log lines", len(r.log.Containing(want)), 1)
		})
	}
}
