package condition_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/condition"
)

func TestATTLTurnsASilentConditionToUnknown(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.run()
		healthy := condition.Condition{Type: disk, Status: no, Reason: "Fine", TTL: time.Minute}
		for range 3 {
			r.put(healthy)
			synctest.Sleep(time.Minute - 1)
			r.wantStored(disk, no)
		}
		synctest.Sleep(1)
		r.wantStored(disk, unknown)
		equal(r.t, "reason", r.server.stored(disk).Reason, "TTLExpired")
		equal(r.t, "since", r.server.stored(disk).LastTransitionTime.Unix(), time.Now().Unix())
		synctest.Sleep(time.Hour)
		r.wantWrites(2)

		r.put(healthy)
		equal(r.t, "reason", r.server.stored(disk).Reason, "Fine")
		equal(r.t, "heard", r.heard.String(), "DiskFailing >False\nDiskFailing False>Unknown\nDiskFailing Unknown>False\n")
	})
}

func TestTheLatestTTLCounts(t *testing.T) {
	for _, c := range []struct {
		ttl  time.Duration
		want corev1.ConditionStatus
	}{{time.Second, unknown}, {0, no}, {math.MaxInt64, no}} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.run()
			r.put(condition.Condition{Type: disk, Status: no, TTL: time.Minute})
			r.put(condition.Condition{Type: disk, Status: no, TTL: c.ttl})
			synctest.Sleep(time.Second)
			r.wantStored(disk, c.want)
			synctest.Sleep(time.Hour)
			r.wantStored(disk, c.want)
		})
	}
}

func TestAnExpiredNetworkUnavailableStaysTrue(t *testing.T) {
	const typ = corev1.NodeNetworkUnavailable
	for name, c := range map[string]struct {
		give func(*condition.Manager, condition.Condition) error
		had  corev1.ConditionStatus
		want corev1.ConditionStatus
	}{
		"set":           {(*condition.Manager).Set, yes, yes},
		"adopted":       {(*condition.Manager).Adopt, yes, yes},
		"set False":     {(*condition.Manager).Set, no, unknown},
		"adopted False": {(*condition.Manager).Adopt, no, unknown},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
				r.server.put(typ, c.had)
				r.check(c.give(r.Manager, condition.Condition{Type: typ, Status: c.had, TTL: time.Minute}))
				synctest.Sleep(2 * time.Minute) // so it expires before the Node has been read
				r.run()
				synctest.Sleep(time.Hour)
				r.wantStored(typ, c.want)
				r.wantWrites(1)
				stored := r.server.stored(typ)
				equal(r.t, "reason", stored.Reason, "TTLExpired")
				equal(r.t, "keeps its transition time", stored.LastTransitionTime.Equal(&longAgo), c.want == yes)
				equal(r.t, "is no transition", r.heard.String() == "", c.want == yes)

				r.set(typ, unknown) // a caller may still say so
				r.wantStored(typ, unknown)
			})
		})
	}
}

func TestASetThatComesTooLateDoesNotHideTheExpiry(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		for range 2 { // before Run, so that no timer sees the expiry
			synctest.Sleep(time.Hour)
			r.put(condition.Condition{Type: disk, Status: no, TTL: time.Minute})
		}
		r.run()
		equal(r.t, "heard", r.heard.String(), "DiskFailing >False\nDiskFailing False>Unknown\nDiskFailing Unknown>False\n")
	})
}

func TestAnAdoptedConditionThatExpiredUnreadIsUnknownAfterTheFinalFlush(t *testing.T) {
	var had condition.Condition
	inBubble(t, condition.Options{OnTransition: func(old, _ condition.Condition) { had = old }}, func(r *rig) {
		r.server.put(disk, no)
		r.server.breakWatch(errInternal)
		r.server.inject(failWith(errInternal))
		r.check(r.Adopt(condition.Condition{Type: disk, Status: no, TTL: time.Minute}))
		r.run()
		synctest.Sleep(2 * time.Minute)
		r.server.inject(nil)
		r.check(r.stop())
		r.wantStored(disk, unknown)
		equal(r.t, "the old message", had.Message, "from before")
	})
}
