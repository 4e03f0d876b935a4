package condition_test

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/condition"
)

func TestTheFirstChangeGoesAtOnceAndABurstSharesTheNextWrite(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.inject(r.server.slow(10 * time.Millisecond))
		r.run()
		for i := range 100 {
			r.put(condition.Condition{Type: disk, Status: yes, Message: strconv.Itoa(i)})
		}
		r.wantWrites(1)
		synctest.Sleep(20 * time.Millisecond)
		equal(r.t, "message", r.server.stored(disk).Message, "99")
		synctest.Sleep(time.Minute)
		r.wantWrites(2)
		equal(r.t, "requests in flight", r.server.maxInFlight, 1)
	})
}

func TestFlappingAHundredTimesASecondCausesOneWriteEveryFiveSeconds(t *testing.T) {
	inBubble(t, condition.Options{OnTransition: func(_, _ condition.Condition) {}}, func(r *rig) {
		r.run()
		for i := range 30_000 {
			r.check(r.Set(condition.Condition{Type: disk, Status: flip(i)}))
			time.Sleep(10 * time.Millisecond)
		}
		r.wantWrites(3 + 60)
		equal(r.t, "patches", len(r.server.sent()), 3+60)
		r.set(disk, unknown)
		synctest.Sleep(5 * time.Second)
		r.wantStored(disk, unknown)
	})
}

func TestATypeThatComesAndGoesIsPacedLikeOneThatFlaps(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for range 100 {
			r.set(disk, yes)
			synctest.Sleep(300 * time.Millisecond)
			r.remove(disk)
			synctest.Sleep(300 * time.Millisecond)
		}
		r.wantWrites(3 + 12)
	})
}

func TestFlappingTypesDelayACalmOneByAtMostASecond(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for i := range 600 {
			// New types keep joining, each with prompt writes of its own.
			r.set(corev1.NodeConditionType(fmt.Sprint("Flapping", i/20)), flip(i))
			r.set(disk, flip(i))
			switch round := i / 60; i % 60 {
			case 3:
				r.set(network, flip(round))
			case 13:
				r.wantStored(network, flip(round))
			}
			synctest.Sleep(100 * time.Millisecond)
		}
		wantTotalRate(r.t, r.server.writes())
	})
}

func TestFlushSkipsTheLimitOfATypeButNotTheTotalOne(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		start := time.Now()
		for i := range 20 {
			r.check(r.Set(condition.Condition{Type: disk, Status: flip(i)}))
			r.check(r.flush(time.Minute))
			equal(r.t, "stored", r.server.stored(disk).Status, flip(i))
			equal(r.t, "time", time.Since(start), time.Duration(max(0, i-4))*time.Second)
		}
		r.check(r.flush(0))
		r.wantWrites(20)

		r.set(disk, unknown)
		synctest.Sleep(5 * time.Second)
		r.wantStored(disk, unknown) // the skipping left no debt
	})
}

func TestFlushIsNotSatisfiedByAnEarlierWriteNorHeldByALaterChange(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.inject(r.server.slow(time.Second))
		r.run()
		r.set(disk, yes)
		r.set(disk, no)
		start := time.Now()
		time.AfterFunc(1500*time.Millisecond, func() { equal(r.t, "Set", r.Set(condition.Condition{Type: disk, Status: unknown}), nil) })
		r.check(r.flush(time.Minute))
		equal(r.t, "time", time.Since(start), 2*time.Second)
		r.wantStored(disk, no)
	})
}

func TestFlushIsSatisfiedByTheWriteInFlightIfThatHasTheChange(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.inject(r.server.slow(time.Second))
		r.run()
		r.set(disk, yes)
		time.AfterFunc(time.Second/2, func() { equal(r.t, "Set", r.Set(healthyDisk), nil) })
		r.check(r.flush(1500 * time.Millisecond))
		r.wantStored(disk, yes)
	})
}

func TestNoOptionLiftsTheTotalLimit(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: 1, Retry: backoff.Policy{Max: 1}}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		synctest.Sleep(20 * time.Second)
		r.server.inject(failWith(errInternal))
		synctest.Sleep(20 * time.Second)
		r.wantWrites(45)
		r.server.inject(nil)
		r.server.deleteNode()
		synctest.Sleep(20 * time.Second)
		equal(r.t, "patches", len(r.server.sent()), 65)
	})
}

func TestAnIdleManagerWritesTwelveTimesAnHourWithJitter(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set(disk, no)
		const hours = 50
		synctest.Sleep(hours * time.Hour)
		writes := r.server.writes()
		if perHour := float64(len(r.server.sent())) / hours; math.Abs(perHour-12) > 0.4 { // 7 standard deviations
			r.t.Errorf("%v patches an hour", perHour)
		}
		shortest, longest := time.Hour, time.Duration(0)
		for i := range writes[1:] {
			gap := writes[i+1].Sub(writes[i])
			shortest, longest = min(shortest, gap), max(longest, gap)
		}
		if shortest < 4*time.Minute || longest > 6*time.Minute || longest-shortest < time.Minute {
			r.t.Errorf("gaps from %v to %v", shortest, longest)
		}
		equal(r.t, "heartbeat time", r.server.stored(disk).LastHeartbeatTime.Unix(), writes[len(writes)-1].Unix())
		equal(r.t, "log", r.log.String(), "")
	})
}

func TestANegativeOrEndlessHeartbeatNeverBeats(t *testing.T) {
	for _, heartbeat := range []time.Duration{-1, math.MaxInt64} {
		inBubble(t, condition.Options{Heartbeat: heartbeat}, func(r *rig) {
			r.run()
			r.set(disk, no)
			synctest.Sleep(24 * time.Hour)
			equal(r.t, "patches", len(r.server.sent()), 1)
		})
	}
}

func TestAChangeOfStatusGoesAtOnceHoweverMessagesChurn(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		others, status := manyTypes(7), no
		for tick := range 1000 {
			// The others change in turn, so that together they want more than one write a second.
			if tick%6 == 0 {
				r.put(condition.Condition{Type: others[tick/6%7], Status: no, Message: strconv.Itoa(tick)})
			}
			if tick > 100 && tick%53 == 0 {
				status = flip(tick / 53)
			}
			r.put(condition.Condition{Type: disk, Status: status, Message: strconv.Itoa(tick)})
			r.wantStored(disk, status)
			synctest.Sleep(100 * time.Millisecond)
		}
		wantTotalRate(r.t, r.server.writes())
	})
}

func TestAStatusAndAMessageThatBothKeepChangingStayUnder750WritesAnHour(t *testing.T) {
	for _, flipEvery := range []int{1, 4, 6, 11, 3600} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.run()
			for second := range 3600 {
				r.check(r.Set(condition.Condition{Type: disk, Status: flip(second / flipEvery), Message: strconv.Itoa(second)}))
				synctest.Sleep(time.Second)
			}
			if n := len(r.server.sent()); n < 715 || n > 726 {
				r.t.Errorf("a flip every %d s: %d writes", flipEvery, n)
			}
			synctest.Sleep(20 * time.Second)
			equal(r.t, "the last message", r.server.stored(disk).Message, "3599")
		})
	}
}

func TestAFlushedChangeOfStatusCountsAgainstTheNextChangeOfText(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for i := range 4 {
			r.set(disk, flip(i))
		}
		synctest.Sleep(4 * time.Second)
		r.check(r.flush(time.Second))
		r.put(condition.Condition{Type: disk, Status: no, Message: "new"})
		synctest.Sleep(5*time.Second - 1)
		r.wantWrites(4)
		synctest.Sleep(1)
		r.wantWrites(5)
	})
}
