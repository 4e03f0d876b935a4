package expiring_test

import (
	"testing"
	"testing/synctest"
	"time"

	utilsfake "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/internal/expiring"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestDeleteEndsTheWaitsForItsKeyOnlyAndTheyLeaveNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clk, ended := utilsfake.NewFakeClock(time.Now()), make(chan error, 4)
		m := expiring.New[int](expiring.Options[expiring.Instant]{Clock: clk, Expiry: func(at expiring.Instant) expiring.Instant { return at }})
		for _, key := range []int{0, 0, 1, 1} {
			put(m, key, time.Hour)
			go func() {
				ended <- m.Wait(t.Context(), key, func(expiring.Instant) expiring.Instant {
					at, _ := m.Get(key)
					return at
				})
			}()
		}
		for key := range 2 {
			synctest.Wait()
			m.Delete(key, nil)
			if synctest.Wait(); len(ended) != 2 {
				t.Fatalf("deleting key %d ended %d waits, want 2", key, len(ended))
			}
			testkit.Check(t, <-ended)
			testkit.Check(t, <-ended)
		}
		if clk.HasWaiters() {
			t.Errorf("%d timers are left", clk.Waiters())
		}
	})
}
