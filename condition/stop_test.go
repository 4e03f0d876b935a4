package condition_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestTheFinalFlushSkipsBothLimitsAndTheBackoff(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for i := range 4 {
			r.set(disk, flip(i))
			r.check(r.flush(time.Second))
		}
		r.server.inject(failWith(errInternal))
		r.set(network, yes)
		r.server.inject(nil)
		r.set(disk, unknown)
		start := time.Now()
		r.check(r.stop())
		equal(r.t, "time", time.Since(start), 0)
		r.wantStored(disk, unknown)
		r.wantStored(network, yes)
	})
}

func TestRunOnAnEndedContextStillStoresWhatWasSet(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.set(disk, yes)
		ctx, cancel := context.WithCancel(r.t.Context())
		cancel()
		r.check(r.Run(ctx))
		r.wantStored(disk, yes)
	})
}

func TestStoppingWithNothingPendingSendsNothingAndLeavesTheConditions(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.put(condition.Condition{Type: disk, Status: yes, TTL: time.Hour})
		r.server.inject(failWith(errInternal))
		synctest.Sleep(10 * time.Minute) // a failed heartbeat is no lost change
		before := len(r.server.sent())
		r.check(r.stop())
		synctest.Sleep(time.Hour)
		equal(r.t, "patches", len(r.server.sent()), before)
		r.wantStored(disk, yes)
	})
}

func TestAfterRunEveryChangeIsAnError(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		testkit.ErrorContains(r.t, r.Run(r.t.Context()), "Run was called twice")
		r.set(disk, yes)
		r.check(r.stop())
		for _, err := range []error{
			r.Set(condition.Condition{Type: disk, Status: yes}), r.Remove(disk), r.flush(time.Second),
			r.Adopt(healthyDisk), r.Release(disk), r.AddCheck(condition.Check{Type: network, Probe: returns(nil)}),
		} {
			equal(r.t, "error", err, condition.ErrStopped)
		}
		testkit.ErrorContains(r.t, r.Run(r.t.Context()), "Run was called twice")
		equal(r.t, "List", len(r.List()), 1)
	})
}

func TestTheFinalFlushWaitsForAWriteInFlightButNotForOneThatHangs(t *testing.T) {
	for _, c := range []struct{ latency, want time.Duration }{{time.Second, time.Second}, {time.Hour, 2 * time.Second}} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.run()
			r.server.inject(r.server.slow(c.latency))
			r.set(disk, yes)
			r.server.inject(nil)
			r.set(disk, no)
			start := time.Now()
			r.check(r.stop())
			equal(r.t, "time", time.Since(start), c.want)
			r.wantStored(disk, no)
			equal(r.t, "requests in flight", r.server.maxInFlight, 1)
		})
	}
}

func TestTheFinalFlushOutlastsAShortOutage(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errInternal))
		r.set(disk, yes)
		time.AfterFunc(2*time.Second, func() { r.server.inject(nil) })
		r.check(r.stop())
		equal(r.t, "backs off", len(r.server.sent()) < 10, true)
		r.wantStored(disk, yes)
	})
}

func TestRunAndAWaitingFlushReportWhatTheFinalFlushLost(t *testing.T) {
	for _, c := range []struct {
		fault fault
		cause error
		took  time.Duration
	}{
		{hang, context.DeadlineExceeded, 5 * time.Second},
		{failWith(errInternal), errInternal, 5 * time.Second},
		{failWith(errForbidden), errForbidden, 0},
		{failWith(errMissing), errMissing, 0},
	} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.run()
			r.server.inject(c.fault)
			r.set(disk, yes)
			flushed := make(chan error, 1)
			go func() { flushed <- r.flush(time.Hour) }()
			synctest.Wait()

			start := time.Now()
			err := r.stop()
			testkit.ErrorContains(r.t, err, "changes not stored")
			equal(r.t, "has the cause", errors.Is(err, c.cause), true)
			equal(r.t, "time", time.Since(start), c.took)
			equal(r.t, "Flush has ErrStopped", errors.Is(<-flushed, condition.ErrStopped), true)
		})
	}
}

func TestEverySetThatRacesTheStopIsStoredOrRefused(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.inject(r.server.slow(time.Millisecond))
		r.run()
		var accepted string
		var setter sync.WaitGroup
		setter.Go(func() {
			for {
				message := time.Now().String()
				if r.Set(condition.Condition{Type: disk, Status: yes, Message: message}) != nil {
					return
				}
				accepted = message
				time.Sleep(100 * time.Microsecond)
			}
		})
		time.Sleep(10 * time.Millisecond)
		r.check(r.stop())
		setter.Wait()
		equal(r.t, "stored", r.server.stored(disk).Message, accepted)
	})
}

func TestATTLThatPassesDuringTheFinalFlushChangesNothing(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(r.server.slow(1500 * time.Millisecond))
		r.put(condition.Condition{Type: disk, Status: no, TTL: time.Second})
		r.check(r.stop())
		r.wantStored(disk, no)
		equal(r.t, "List", r.List()[0].Status, no)
		equal(r.t, "heard", r.heard.String(), "DiskFailing >False\n")
	})
}

func TestRunWaitsForACheckThatIsStillLogging(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		slowLog := funcr.New(func(_, _ string) { time.Sleep(time.Second) }, funcr.Options{})
		r.addCheck(condition.Check{Type: disk, Probe: func(context.Context) error { panic("oops") }})
		stop := testkit.Start(klog.NewContext(r.t.Context(), slowLog), r.t, r.Run)
		synctest.Wait()
		start := time.Now()
		r.check(stop())
		equal(r.t, "time to stop", time.Since(start), time.Second)
	})
}
