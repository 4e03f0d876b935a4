package condition_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
)

func TestWhateverHappensTheNodeEndsUpAsWantedWithinTheLimits(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			// Without a heartbeat, which would hide a change that the Manager forgot.
			inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
				random := rand.New(rand.NewPCG(seed, 0))
				wanted := map[corev1.NodeConditionType]condition.Condition{}
				r.run()
				for range 150 {
					if random.IntN(2) == 0 {
						useAtRandom(r, random, wanted)
					} else {
						disturbAtRandom(r.server, random)
					}
					synctest.Sleep(time.Duration(random.IntN(3)) * time.Duration(random.IntN(2000)) * time.Millisecond)
				}
				heal(r.server)
				synctest.Sleep(10 * time.Minute)

				r.check(r.Err())
				equal(r.t, "Ready", r.server.stored(corev1.NodeReady), ready)
				equal(r.t, "conditions", len(r.server.conditions()), len(wanted)+1)
				for typ, want := range wanted {
					got := r.server.stored(typ)
					equal(r.t, "stored", fmt.Sprint(got.Status, got.Message, got.LastTransitionTime.Unix()), fmt.Sprint(want.Status, want.Message, want.Since.Unix()))
				}
				wantTotalRate(r.t, r.server.writes())
				equal(r.t, "requests in flight", r.server.maxInFlight, 1)

				settled := len(r.server.sent())
				synctest.Sleep(time.Hour)
				r.check(r.stop())
				equal(r.t, "patches once settled", len(r.server.sent()), settled)
			})
		})
	}
}

func randomType(random *rand.Rand) corev1.NodeConditionType {
	return corev1.NodeConditionType("T" + strconv.Itoa(random.IntN(3)))
}

// useAtRandom calls the Manager, and keeps wanted as a model of it.
func useAtRandom(r *rig, random *rand.Rand, wanted map[corev1.NodeConditionType]condition.Condition) {
	typ := randomType(random)
	switch random.IntN(6) {
	case 0:
		r.remove(typ)
		delete(wanted, typ)
	case 1:
		_ = r.flush(time.Second) // the server may be down
	default:
		c := condition.Condition{Type: typ, Status: flip(random.IntN(2)), Message: strconv.Itoa(random.IntN(2))}
		r.put(c)
		if c.Since = time.Now(); c.Status == wanted[typ].Status {
			c.Since = wanted[typ].Since
		}
		wanted[typ] = c
	}
}

func disturbAtRandom(s *server, random *rand.Rand) {
	switch random.IntN(12) {
	case 0:
		s.erase(randomType(random))
	case 1:
		s.overwrite(randomType(random), func(c *corev1.NodeCondition) { c.Status = unknown })
	case 2:
		s.deleteNode()
	case 3:
		s.create(ready)
	case 4:
		s.inject([]fault{hang, storeThenHang, failWith(errInternal), s.slow(time.Second)}[random.IntN(4)])
	case 5:
		s.breakWatch([]error{nil, errInternal, errForbidden}[random.IntN(3)])
	case 6:
		s.lag(true)
	case 7, 8:
		s.deliverOne()
	default:
		heal(s)
	}
}

func heal(s *server) {
	s.inject(nil)
	s.locked(func() { s.watchErr = nil })
	for s.deliverOne() {
		synctest.Wait()
	}
	s.lag(false)
	if s.conditions() == nil {
		s.create(ready)
	}
}

func TestNothingGrowsInAWeekOfChurn(t *testing.T) {
	clock := clocktest.NewFake(time.Now())
	inBubble(t, condition.Options{Clock: clock}, func(r *rig) {
		r.run()
		var held, goroutines int
		const roundsADay = 24 * 4
		for round := range 7 * roundsADay {
			r.put(condition.Condition{Type: corev1.NodeConditionType(fmt.Sprint("T", round)), Status: yes, TTL: time.Minute})
			r.remove(corev1.NodeConditionType(fmt.Sprint("T", round-2)))
			if round%10 == 0 {
				r.server.create(ready)
				r.server.breakWatch(nil)
			}
			synctest.Wait()
			clock.Step(24 * time.Hour / roundsADay)
			synctest.Wait()

			if round < 3*roundsADay { // by then it remembers as many removed types as it may
				held, goroutines = max(held, r.Held()), max(goroutines, runtime.NumGoroutine())
			} else if r.Held() > held || runtime.NumGoroutine() > goroutines+10 { // some may be on their way out
				r.t.Fatalf("round %d: %d elements and %d goroutines, after %d and %d in the first days",
					round, r.Held(), runtime.NumGoroutine(), held, goroutines)
			}
		}
		equal(r.t, "conditions on the Node", len(r.server.conditions()), 3)
	})
}
