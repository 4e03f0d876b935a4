package condition_test

import (
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/condition"
)

var healthyDisk = condition.Condition{Type: disk, Status: no, Reason: "Assumed"}

func TestAdoptKeepsWhatTheNodeHasAndWritesOnlyWhatItLacks(t *testing.T) {
	for name, order := range map[string]func(r *rig, adopt func()){
		"before Run": func(r *rig, adopt func()) { adopt(); r.run() },
		"after Run":  func(r *rig, adopt func()) { r.run(); adopt() },
		"no watch":   func(r *rig, adopt func()) { r.server.breakWatch(errForbidden); r.run(); adopt() },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, condition.Options{}, func(r *rig) {
				r.server.put(disk, yes)
				order(r, func() { r.check(r.Adopt(healthyDisk)) })
				r.check(r.flush(time.Second))
				r.wantWrites(0)
				got, _ := r.Get(disk)
				equal(r.t, "Get", got, condition.Condition{Type: disk, Status: yes, Reason: "Theirs", Message: "from before", Since: longAgo.Time})

				r.server.put("Invalid", "maybe")
				synctest.Sleep(3 * time.Second)
				r.check(r.Adopt(condition.Condition{Type: network, Status: no}))
				r.check(r.Adopt(condition.Condition{Type: "Invalid", Status: no}))
				r.check(r.flush(time.Second))
				r.wantStored(network, no)
				r.wantStored("Invalid", no)

				synctest.Sleep(6 * time.Minute)
				want := left(disk, yes)
				want.LastHeartbeatTime.Time = r.server.writes()[len(r.server.writes())-1].Truncate(time.Second)
				equal(r.t, "after a heartbeat", r.server.stored(disk), want)
			})
		})
	}
}

func TestAnAdoptedTypeAloneGetsHeartbeats(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, yes)
		r.run()
		r.check(r.Adopt(healthyDisk))
		synctest.Sleep(6 * time.Minute)
		r.wantWrites(1)
		r.wantStored(disk, yes)
	})
}

func TestAdoptChangesNothingThatWasSetAndBringsBackNothingThatWasRemoved(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, unknown)
		r.server.put(network, yes)
		r.set(disk, yes)
		r.check(r.Adopt(healthyDisk))
		r.remove(network)
		r.check(r.Adopt(condition.Condition{Type: network, Status: no}))
		r.run()
		r.wantStored(disk, yes)
		r.wantStored(network, no)
	})
}

func TestAnAdoptedTypeFollowsTheOldProcessUntilItIsSet(t *testing.T) {
	for _, watchErr := range []error{nil, errForbidden} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.server.breakWatch(watchErr)
			r.server.put(disk, no)
			r.check(r.Adopt(healthyDisk))
			r.run()
			r.server.put(disk, yes)
			synctest.Sleep(time.Hour) // no heartbeat may bring back what was adopted
			r.wantStored(disk, yes)
			equal(r.t, "repairs", r.metric("repairs_total"), 0)

			r.server.create(ready)
			synctest.Sleep(6 * time.Minute)
			r.wantStored(disk, yes)

			r.set(disk, yes)
			r.server.put(disk, no)
			synctest.Sleep(6 * time.Minute)
			r.wantStored(disk, yes)
			equal(r.t, "transition time", r.server.stored(disk).LastTransitionTime, longAgo)
			equal(r.t, "heard", r.heard.String(), "DiskFailing False>True\n")
		})
	}
}

func TestWithoutAWatchANewTypeIsComparedWithAFreshRead(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.breakWatch(errForbidden)
		r.run()
		r.set(network, no)
		synctest.Sleep(time.Minute)
		r.server.put(disk, yes)
		r.check(r.Adopt(healthyDisk))
		r.wantStored(disk, yes)
		equal(r.t, "List", len(r.List()), 2)
	})
}

func TestAnAdoptedConditionExpires(t *testing.T) {
	for _, had := range []corev1.ConditionStatus{no, yes, ""} {
		inBubble(t, condition.Options{}, func(r *rig) {
			if had != "" {
				r.server.put(disk, had)
			}
			r.check(r.Adopt(condition.Condition{Type: disk, Status: no, TTL: time.Minute}))
			synctest.Sleep(10 * time.Second)
			r.run()
			synctest.Sleep(50*time.Second - 1)
			equal(r.t, "Unknown too soon", r.server.stored(disk).Status == unknown, false)
			synctest.Sleep(1)
			r.wantStored(disk, unknown)
			equal(r.t, "message", r.server.stored(disk).Message, "No report for 1m0s")
		})
	}
}

func TestRunStoresAnInitialConditionBeforeItReturns(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.breakWatch(errInternal)
		r.server.inject(failWith(errInternal))
		r.check(r.Adopt(healthyDisk))
		r.run()
		equal(r.t, "List before the Node is read", len(r.List()), 0)
		r.server.inject(nil)
		r.check(r.stop())
		r.wantStored(disk, no)
	})
}

func TestASetOfJustWhatWasAdoptedIsWrittenAndEndsTheAdoption(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, yes)
		r.run()
		r.check(r.Adopt(healthyDisk))
		r.put(r.List()[0])
		r.wantWrites(1)
		r.server.put(disk, no)
		r.wantStored(disk, yes)
	})
}

func TestAnAdoptedTypeTakesANewTransitionTimeAndIsPutBackAtOnce(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, yes)
		r.run()
		r.check(r.Adopt(healthyDisk))
		r.server.overwrite(disk, func(c *corev1.NodeCondition) { c.LastTransitionTime.Time = time.Now() })
		synctest.Wait()
		r.server.erase(disk)
		r.wantStored(disk, yes)
		equal(r.t, "transition time", r.server.stored(disk).LastTransitionTime.Unix(), time.Now().Unix())
	})
}

func TestAFlushAfterAdoptEndsWhenTheNodeTurnsOutToHaveTheType(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, yes)
		r.server.breakWatch(errForbidden)
		r.server.inject(r.server.slow(time.Second))
		r.run()
		synctest.Sleep(time.Minute)
		r.check(r.Adopt(healthyDisk))
		r.check(r.flush(2 * time.Second))
		equal(r.t, "List", r.List()[0].Status, yes)
	})
}

func TestTheFinalFlushDoesNotWriteAnAdoptedConditionOverANewerOne(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, no)
		r.run()
		r.check(r.Adopt(healthyDisk))
		for i := range 4 {
			r.set(network, flip(i))
		}
		synctest.Sleep(3 * time.Second)
		r.server.lag(true)
		r.server.put(disk, yes)
		r.check(r.stop())
		r.wantStored(network, no)
		r.wantStored(disk, yes)
	})
}

func TestAnInitialConditionThatWaitsItsTurnGivesWayToTheNodes(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(r.server.slow(time.Second))
		r.set(network, yes)
		r.check(r.Adopt(healthyDisk))
		r.server.put(disk, yes)
		synctest.Sleep(time.Minute)
		equal(r.t, "stored", r.server.stored(disk), left(disk, yes))
		r.wantWrites(1)
	})
}

func TestARequestThatHangsHoldsUpNoComparisonWithTheWatchedNode(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.create(left(disk, yes), left("Retired", yes))
		r.run()
		r.server.inject(hang)
		r.set(network, yes)
		r.addCheck(condition.Check{Type: disk, Probe: awaitDeadline})
		got, _ := r.Get(disk)
		equal(r.t, "the status before a verdict", got.Status, yes)
		r.remove("Retired")
		equal(r.t, "heard", r.heard.String(), "example.com/LinkDown >True\nRetired True>\n")
	})
}
