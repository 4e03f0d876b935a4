package condition_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestRemoveTakesATypeOffTheNodeWhoeverSetIt(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.create(ready, corev1.NodeCondition{Type: "Early", Status: yes}, corev1.NodeCondition{Type: "Late", Status: yes})
		r.remove("Early")
		r.run()
		r.wantStored("Early", "")
		r.remove("Late")
		r.wantStored("Late", "")
		r.set(disk, yes)
		r.remove(disk)
		if _, ok := r.Get(disk); ok || len(r.List()) > 0 {
			r.t.Errorf("List: %v", r.List())
		}
		for range 60 {
			r.remove(disk)
			r.remove("NeverThere")
			synctest.Sleep(time.Minute)
		}
		r.wantWrites(5)
		if got := r.server.conditions(); len(got) != 1 || got[0] != ready {
			r.t.Errorf("the Node has %+v", got)
		}

		r.check(r.Release(disk))
		r.server.create(corev1.NodeCondition{Type: disk, Status: no})
		synctest.Sleep(time.Hour)
		r.wantStored(disk, no) // it is someone else's now
	})
}

func TestRemoveDoesNotTrustAWatchThatLags(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		r.server.lag(true)
		r.server.edit(func(all []corev1.NodeCondition) []corev1.NodeCondition {
			return append(all, corev1.NodeCondition{Type: network, Status: yes})
		})
		r.remove(network)
		r.wantStored(network, "")
	})
}

func TestInARollingUpdateARetiredTypeEndsUpRemovedAndTheNewProcessStaysReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := newFakeNodes(t)
		old, next := rigOn(t, nodes, condition.Options{}), rigOn(t, nodes, condition.Options{})
		old.run()
		old.set(disk, yes)
		next.remove(disk)
		next.run()
		for range 60 {
			next.check(next.Err())
			synctest.Sleep(10 * time.Second)
		}
		if n := next.metric("writes_total"); n < 6 || n > 20 {
			t.Errorf("%v writes in 10 minutes", n)
		}
		equal(t, "log", next.log.String(), "")

		old.check(old.stop())
		synctest.Sleep(time.Minute)
		equal(t, "the retired type", nodes.stored(disk).Type, "")
		equal(t, "heard", next.heard.String(), "DiskFailing True>\n")
	})
}

func TestARemovedTypeIsKeptOffUntilItIsSetOrReleased(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"set":      func(r *rig) { r.set(disk, no) },
		"released": func(r *rig) { r.check(r.Release(disk)) },
		"stopped":  func(r *rig) { r.check(r.stop()) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, condition.Options{}, func(r *rig) {
				r.run()
				r.remove(disk)
				synctest.Sleep(24 * time.Hour)
				r.server.put(disk, yes)
				r.wantStored(disk, "")
				r.wantWrites(2)
				equal(r.t, "repairs", r.metric("repairs_total"), 1)

				end(r)
				r.server.put(disk, no)
				synctest.Sleep(time.Hour)
				r.wantStored(disk, no)
			})
		})
	}
}

func TestWithoutAWatchTheHeartbeatOrARepeatKeepsARemovedTypeOff(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.breakWatch(errForbidden)
		r.run()
		r.remove(disk)
		r.server.put(disk, yes)
		synctest.Sleep(6 * time.Minute)
		r.wantStored(disk, "")

		synctest.Sleep(3 * time.Second)
		r.server.put(disk, yes)
		r.remove(disk)
		r.wantStored(disk, "")
	})
}

func TestTheFinalFlushRemovesATypeThatHasComeBack(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.remove(disk)
		for range 5 {
			r.wantStored(disk, "")
			r.server.put(disk, yes)
		}
		r.wantStored(disk, yes) // the conflict delays its removal
		r.check(r.stop())
		r.wantStored(disk, "")
	})
}

func TestTheOldestRemovedTypeMakesRoom(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set("T8", yes) // the oldest type, but not the oldest removal
		for i := range 256 {
			r.remove(corev1.NodeConditionType(fmt.Sprint("T", (i+7)%256)))
			synctest.Sleep(time.Second)
		}
		r.set(disk, yes)
		r.server.put("T7", yes)
		r.server.put("T8", yes)
		synctest.Sleep(time.Minute)
		r.wantStored("T7", yes)
		r.wantStored("T8", "")
	})
}

func TestReleaseLeavesTheNodeAsItIsAndEndsAllCareOfTheType(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.put(condition.Condition{Type: disk, Status: yes, TTL: time.Minute})
		before := r.server.stored(disk)
		r.check(r.Release(disk))
		r.check(r.Release("NeverSet"))
		testkit.ErrorContains(r.t, r.Release(corev1.NodeReady), "belongs to the kubelet")
		equal(r.t, "List", len(r.List()), 0)
		synctest.Sleep(time.Hour)
		equal(r.t, "stored", r.server.stored(disk), before)
		r.server.put(disk, no)
		r.wantStored(disk, no)
		equal(r.t, "patches", len(r.server.sent()), 1)

		r.set(disk, yes)
		equal(r.t, "heard", r.heard.String(), "DiskFailing >True\nDiskFailing False>True\n")
	})
}

func TestReleaseDropsAChangeThatWasNotSentAndEndsAFlushOfIt(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.set(disk, yes)
		time.AfterFunc(time.Second, func() { equal(r.t, "Release", r.Release(disk), nil) })
		start := time.Now()
		r.check(r.flush(time.Minute))
		equal(r.t, "time", time.Since(start), time.Second)
		r.set(network, yes)
		r.run()
		r.check(r.stop())
		r.wantStored(disk, "")
		equal(r.t, "heard", r.heard.String(), "example.com/LinkDown >True\n")
	})
}

func TestOnlyATypeThatIsGoneMakesRoom(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		for _, typ := range manyTypes(256) {
			r.check(r.Set(condition.Condition{Type: typ, Status: no}))
		}
		r.run()
		r.remove("T000")
		r.addCheck(condition.Check{Type: "T000", Probe: awaitDeadline})
		r.server.inject(hang)
		r.remove("T001")
		testkit.ErrorContains(r.t, r.Set(healthyDisk), "no room")
	})
}
