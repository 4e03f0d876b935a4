package condition_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestWhatOthersChangeIsRepairedAtOnce(t *testing.T) {
	for name, damage := range map[string]func(*server){
		"status":    func(s *server) { s.overwrite(disk, func(c *corev1.NodeCondition) { c.Status = no }) },
		"reason":    func(s *server) { s.overwrite(disk, func(c *corev1.NodeCondition) { c.Reason = "X" }) },
		"message":   func(s *server) { s.overwrite(disk, func(c *corev1.NodeCondition) { c.Message = "x" }) },
		"time":      func(s *server) { s.overwrite(disk, func(c *corev1.NodeCondition) { c.LastTransitionTime = longAgo }) },
		"removed":   func(s *server) { s.erase(disk) },
		"recreated": func(s *server) { s.create() },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, condition.Options{}, func(r *rig) {
				r.run()
				r.set(disk, yes)
				want := r.server.stored(disk)
				for range 10 {
					synctest.Sleep(time.Minute)
					damage(r.server)
					synctest.Wait()
					want.LastHeartbeatTime.Time = time.Now()
					equal(r.t, "stored", r.server.stored(disk), want)
				}
				r.wantWrites(11)
				equal(r.t, "repairs", r.metric("repairs_total"), 10)
				r.check(r.Err())
			})
		})
	}
}

func TestATypeThatWaitsItsTurnIsStillRepairedAtOnce(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for i := range 4 {
			r.set(disk, flip(i))
		}
		r.wantStored(disk, yes)
		r.server.erase(disk)
		r.wantStored(disk, no)
	})
}

func TestLateEchoesAndOtherWritersConditionsCauseNoRequest(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.lag(true)
		for i := range 3 {
			r.set(disk, flip(i))
			r.server.overwrite(corev1.NodeReady, func(c *corev1.NodeCondition) { c.Status = flip(i + 1) })
		}
		r.server.overwrite(disk, func(c *corev1.NodeCondition) { c.LastHeartbeatTime = longAgo })
		for r.server.deliverOne() {
			synctest.Sleep(time.Second)
		}
		equal(r.t, "patches", len(r.server.sent()), 3)
	})
}

func TestAChangeThatOvertakesTheAnswerToOurWriteIsRepaired(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(func(_ context.Context, store func()) error {
			store()
			r.server.inject(nil)
			r.server.erase(disk)
			time.Sleep(time.Millisecond)
			return nil
		})
		r.set(disk, yes)
		synctest.Sleep(time.Millisecond)
		r.wantStored(disk, yes)
	})
}

func TestAChangeBetweenWatchesIsRepairedEvenIfVersionsWentBack(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.server.version = 1000
		r.run()
		r.set(disk, yes)
		r.server.breakWatch(errInternal)
		r.server.locked(func() { r.server.version = 10 })
		r.server.erase(disk)
		synctest.Sleep(time.Minute)
		r.server.breakWatch(nil)
		synctest.Sleep(40 * time.Second)
		r.wantStored(disk, yes)
		r.server.erase(disk)
		r.wantStored(disk, yes)
	})
}

func TestWithoutPermissionToWatchItSaysSoOnceAndRepairsAtEachHeartbeat(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.breakWatch(errForbidden)
		r.run()
		r.set(disk, yes)
		for range 20 {
			r.server.erase(disk)
			r.wantStored(disk, "")
			synctest.Sleep(6 * time.Minute)
			r.wantStored(disk, yes)
		}
		if log := r.log.String(); strings.Contains(log, "\n") || !strings.Contains(log, "No permission to watch") {
			r.t.Errorf("log: %s", log)
		}
		r.check(r.Err())
		equal(r.t, "watching", r.metric("watching"), 0)
		if n := len(r.server.requests()) - len(r.server.sent()); n > 45 {
			r.t.Errorf("%d refused watches in two hours", n)
		}

		r.server.breakWatch(nil)
		synctest.Sleep(16 * time.Minute)
		equal(r.t, "watching once allowed", r.metric("watching"), 1)
		r.server.erase(disk)
		r.wantStored(disk, yes)
	})
}

// provoke has another writer erase disk so often that its repair is delayed by a second.
func (r *rig) provoke() {
	r.t.Helper()
	for range 5 {
		synctest.Sleep(2 * time.Second)
		r.server.erase(disk)
	}
	r.wantStored(disk, "")
}

func TestOtherChangesOfTheNodeDoNotLengthenAConflictAndANewNodeEndsIt(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		r.provoke()
		for i := range 5 {
			r.server.put(network, flip(i))
		}
		synctest.Sleep(time.Second)
		r.wantStored(disk, yes)

		r.server.create(ready)
		r.wantStored(disk, yes)
		r.check(r.Err())
	})
}

func TestInAConflictANewStatusDoesNotTakeTheTransitionTimeOfTheOldOne(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		r.provoke()
		synctest.Sleep(20 * time.Second)
		for i := range 4 {
			r.set(disk, flip(i+1))
		}
		r.wantStored(disk, no) // True waits its turn
		since := time.Now()
		r.server.overwrite(disk, func(c *corev1.NodeCondition) { c.LastTransitionTime = longAgo })
		synctest.Sleep(5 * time.Second)
		r.wantStored(disk, yes)
		equal(r.t, "transition time", r.server.stored(disk).LastTransitionTime.Unix(), since.Unix())
	})
}

func TestFlushWaitsForARepairAndSkipsTheBackoffOfAConflict(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		for range 5 {
			r.wantStored(disk, yes)
			r.check(r.Err()) // four repairs are no conflict yet
			synctest.Sleep(time.Second)
			r.server.erase(disk)
		}
		r.wantStored(disk, "")
		testkit.ErrorContains(r.t, r.Err(), "conflict")
		r.check(r.flush(time.Millisecond))
		r.wantStored(disk, yes)
	})
}

func TestFlushAlsoHurriesARepairThatOnlyItsReadBringsToLight(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		r.provoke()
		synctest.Sleep(5 * time.Second)
		r.server.inject(r.server.slow(time.Millisecond))
		r.server.reuseVersion()
		r.server.erase(disk)
		synctest.Wait()
		r.check(r.flush(time.Second)) // the conflict would delay the repair by two
		r.wantStored(disk, yes)
	})
}

func TestARepairThatSomeoneElseHasMadeIsNotWrittenEvenAfterAFlush(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		ours := r.server.stored(disk)
		for range 5 { // which uses up the burst of all writes
			r.server.erase(disk)
			synctest.Wait()
		}
		testkit.ErrorContains(r.t, r.flush(time.Millisecond), "deadline exceeded")
		r.server.edit(func(all []corev1.NodeCondition) []corev1.NodeCondition { return append(all, ours) })
		synctest.Sleep(time.Minute)
		r.wantWrites(5)
	})
}

func TestInAConflictOnlyAnEarlierTransitionTimeThatIsRealIsTaken(t *testing.T) {
	for name, theirs := range map[string]time.Time{"none": {}, "the Unix epoch": time.Unix(0, 0), "later": time.Unix(1<<32, 0)} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.run()
			synctest.Sleep(time.Millisecond) // which the Node cannot store
			since := time.Now()
			r.set(disk, yes)
			r.provoke()
			synctest.Sleep(time.Second)
			r.server.overwrite(disk, func(c *corev1.NodeCondition) { c.LastTransitionTime.Time = theirs })
			synctest.Sleep(2 * time.Second)
			equal(r.t, name+", stored", r.server.stored(disk).LastTransitionTime.Unix(), since.Unix())
			equal(r.t, name+", from List", r.List()[0].Since, since)
		})
	}
}
