package condition_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestAServerThatAnswers500GetsSixRequestsAMinuteWhateverCallersDo(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errInternal))
		r.server.breakWatch(errInternal)
		backedOff := time.Now().Add(2 * time.Minute)
		for i := range 3600 {
			r.set(disk, flip(i))
			if err := r.flush(time.Second); !errors.Is(err, context.DeadlineExceeded) || !apierrors.IsInternalError(err) {
				r.t.Fatalf("Flush: %v", err)
			}
		}
		requests := slices.DeleteFunc(r.server.requests(), backedOff.After)
		if n := busiest(requests, time.Minute); n > 6 || len(requests) < 3*58 {
			r.t.Errorf("%d requests, and %d in the busiest minute", len(requests), n)
		}
		r.t.Logf("%.1f requests a minute", float64(len(requests))/58)
		equal(r.t, "in_sync", r.metric("in_sync"), 0)

		r.server.inject(nil)
		r.check(r.flush(time.Minute))
		r.wantStored(disk, no)
		testkit.ErrorContains(r.t, r.Err(), "watch: ")
		r.server.breakWatch(nil)
		synctest.Sleep(30 * time.Second)
		r.check(r.Err())
		failures := len(r.log.Containing("out of step"))
		if failures < 20 || failures > 62 || len(r.log.Containing("in step again")) != 1 || len(r.log.Containing("")) != failures+1 {
			r.t.Errorf("want at most one line a minute, and one at the end: %s", r.log.String())
		}
	})
}

func TestRetriesFollowThePolicyAndStartOverAfterASuccess(t *testing.T) {
	policy := backoff.Policy{Initial: time.Second, Max: 4 * time.Second, Jitter: backoff.NoJitter}
	inBubble(t, condition.Options{Retry: policy}, func(r *rig) {
		r.run()
		for round := range 2 {
			r.server.inject(failWith(errInternal))
			start, before := time.Now(), len(r.server.writes())
			r.set(disk, flip(round))
			synctest.Sleep(8 * time.Second)
			r.server.inject(nil)
			synctest.Sleep(time.Minute)
			var got []float64
			for _, at := range r.server.writes()[before:] {
				got = append(got, at.Sub(start).Seconds())
			}
			if !slices.Equal(got, []float64{0, 1, 3, 7, 11}) {
				r.t.Errorf("attempts at %v s", got)
			}
		}
	})
}

func TestTheServersRetryAfterIsHonouredEvenWhenTheWatchReturns(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.breakWatch(errInternal)
		r.server.inject(failWith(apierrors.NewTooManyRequests("busy", 90)))
		r.set(disk, yes)
		r.server.inject(nil)
		r.server.breakWatch(nil)
		synctest.Sleep(90*time.Second - 1)
		r.wantWrites(1)
		synctest.Sleep(time.Second)
		r.wantStored(disk, yes)
	})
}

func TestAHangingRequestTimesOutAndIsRetried(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(hang)
		r.set(disk, yes)
		r.server.inject(nil)
		synctest.Sleep(35*time.Second - 1)
		r.check(r.Err())
		synctest.Sleep(1)
		if err := r.Err(); !errors.Is(err, context.DeadlineExceeded) {
			r.t.Errorf("Err: %v", err)
		}
		synctest.Sleep(time.Second)
		r.wantStored(disk, yes)
		equal(r.t, "requests in flight", r.server.maxInFlight, 1)
	})
}

func TestAWriteThatTimedOutMayHaveBeenStored(t *testing.T) {
	for _, watchErr := range []error{nil, errForbidden} {
		inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
			r.server.breakWatch(watchErr)
			r.set(disk, no)
			r.run()
			r.server.inject(storeThenHang)
			r.set(disk, yes)
			r.set(network, yes)
			synctest.Sleep(40 * time.Second)
			r.wantStored(network, yes)

			// Back to what the Manager last knew to be stored.
			r.set(disk, no)
			r.remove(network)
			r.server.inject(nil)
			r.check(r.flush(time.Minute))
			r.wantStored(disk, no)
			r.wantStored(network, "")
			equal(r.t, "repairs", r.metric("repairs_total"), 0)
		})
	}
}

func TestAWriteThatLandsAfterTheRemovalIsRemovedToo(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		lateStore := make(chan func(), 1)
		r.server.inject(func(ctx context.Context, store func()) error {
			lateStore <- store
			return hang(ctx, nil)
		})
		r.set(disk, yes)
		r.server.inject(nil)
		r.remove(disk)
		r.check(r.flush(time.Minute))
		(<-lateStore)()
		r.wantStored(disk, "")
	})
}

func TestAMissingNodeIsNamedAndWaitedFor(t *testing.T) {
	for name, arrange := range map[string]func(*rig){
		"from the start": func(r *rig) { r.server.deleteNode(); r.run(); r.set(disk, yes) },
		"deleted":        func(r *rig) { r.run(); r.set(disk, yes); r.server.deleteNode() },
		"deleted between watches": func(r *rig) {
			r.run()
			r.set(disk, yes)
			r.server.breakWatch(errInternal)
			r.server.deleteNode()
			r.server.breakWatch(nil)
			synctest.Sleep(5 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
				arrange(r)
				synctest.Wait()
				for _, err := range []error{r.Err(), r.flush(time.Hour)} {
					testkit.ErrorContains(r.t, err, `nodes "node-1" not found`)
					equal(r.t, "IsNotFound", apierrors.IsNotFound(err), true)
				}
				equal(r.t, "in_sync", r.metric("in_sync"), 0)
				r.server.create(ready)
				r.wantStored(disk, yes)
				r.check(r.Err())
			})
		})
	}
}

func TestAMissingNodeIsNamedBeforeAnythingIsSet(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.deleteNode()
		r.run()
		synctest.Sleep(2 * time.Second)
		testkit.ErrorContains(r.t, r.Err(), "not found")
		r.server.create(ready)
		synctest.Wait()
		r.check(r.Err())
		r.wantWrites(0)
	})
}

func TestAFleetComesBackSpreadOutWithinFortySeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := make([]*rig, 200)
		for i := range fleet {
			r := newRig(t, condition.Options{})
			r.run()
			r.server.inject(failWith(errInternal))
			r.server.breakWatch(errInternal)
			r.set(disk, yes)
			fleet[i] = r
		}
		synctest.Sleep(5 * time.Minute)
		back := time.Now()
		for _, r := range fleet {
			r.server.inject(nil)
			r.server.breakWatch(nil)
		}
		synctest.Sleep(41 * time.Second)
		var writes []time.Time
		for _, r := range fleet {
			r.wantStored(disk, yes)
			writes = append(writes, slices.DeleteFunc(r.server.writes(), back.After)...)
		}
		slices.SortFunc(writes, time.Time.Compare)
		equal(t, "writes", len(writes), len(fleet))
		if n := busiest(writes, time.Second); n > len(fleet)/4 {
			t.Errorf("%d of %d wrote in the same second", n, len(fleet))
		}
	})
}

func TestHostileTextInAnErrorStaysTextInTheLog(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errors.New("%s \x1b[2J\n\xff")))
		r.set(disk, yes)
		if log := r.log.String(); !strings.Contains(log, `%s \\x1b[2J\\n\\xff`) || strings.Contains(log, "\n") {
			r.t.Errorf("log: %q", log)
		}
	})
}

func TestAProblemThatBeginsJustAfterARecoveryIsStillLogged(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errInternal))
		r.set(disk, yes)
		r.server.inject(nil)
		synctest.Sleep(10 * time.Second)
		equal(r.t, "recoveries", len(r.log.Containing("in step again")), 1)

		r.server.breakWatch(errInternal)
		synctest.Sleep(10 * time.Minute)
		equal(r.t, "lines about the watch", len(r.log.Containing("watch: Internal error")), 1)

		r.server.breakWatch(nil)
		synctest.Sleep(time.Minute)
		r.server.breakWatch(errInternal)
		synctest.Sleep(time.Minute)
		equal(r.t, "lines once it has failed again", len(r.log.Containing("watch: Internal error")), 2)
	})
}

func TestARetryAfterOfAnHourCountsAsFiveMinutes(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(apierrors.NewTooManyRequests("busy", 3600)))
		r.set(disk, yes)
		r.server.inject(nil)
		synctest.Sleep(5 * time.Minute)
		r.wantWrites(1)
		synctest.Sleep(time.Second)
		r.wantStored(disk, yes)
	})
}

func TestAFailureIsLoggedAgainOnlyWhenARequestFailsAgain(t *testing.T) {
	inBubble(t, condition.Options{Retry: backoff.Policy{Initial: time.Hour}}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errInternal))
		r.set(disk, yes)
		for i := range 10 {
			synctest.Sleep(time.Minute)
			r.server.put(network, flip(i))
		}
		equal(r.t, "log lines", len(r.log.Containing("")), 1)
	})
}

func TestByDefaultTheFirstRetryComesAfterAQuarterToHalfASecond(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errInternal))
		r.set(disk, yes)
		r.server.inject(nil)
		synctest.Sleep(time.Second/4 - 1)
		r.wantWrites(1)
		synctest.Sleep(time.Second/4 + 1)
		r.wantStored(disk, yes)
	})
}
