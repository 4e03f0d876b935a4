package expiring_test

import (
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/expiring"
	"github.com/nodekit/nodekit/internal/testkit"
)

func put(m *expiring.Map[int, expiring.Instant], key int, expiry expiring.Instant) {
	m.Update(key, func(expiring.Instant) expiring.Instant { return expiry })
}

func TestCallersShareAPassThatLooksOnlyWhereSomeKeysHaveExpired(t *testing.T) {
	const keys = 20_000
	clk, looks := clocktest.NewFake(time.Time{}), 0
	m := expiring.New[int](expiring.Options[expiring.Instant]{
		Clock: clk, Lifetime: time.Minute,
		Expiry: func(at expiring.Instant) expiring.Instant { looks++; return at },
	})
	for key := range keys {
		put(m, key, time.Duration(1+key%2*9)*time.Minute)
	}
	for _, step := range []struct {
		at        time.Duration
		wantLooks bool
		left      int
	}{
		{time.Minute, false, keys},
		{80 * time.Second, false, keys}, // the last pass was less than half a Lifetime ago
		{100 * time.Second, true, keys / 2},
		{5 * time.Minute, false, keys / 2},
		{time.Hour, false, 0},
	} {
		clk.Step(step.at - clk.Since(time.Time{}))
		most := 0
		for range 100 {
			looks = 0
			m.NowAndAge(time.Time{})
			most = max(most, looks)
		}
		left := 0
		for key := range keys {
			if _, ok := m.Get(key); ok {
				left++
			}
		}
		if (most > 0) != step.wantLooks || most > keys/10 || left != step.left {
			t.Errorf("at %v, one call looked at %d keys and %d are left, want %d", step.at, most, left, step.left)
		}
	}
}

func TestATinyLifetimeDoesNotMakeEveryCallAPass(t *testing.T) {
	clk := clocktest.NewFake(time.Time{})
	m := expiring.New[int](expiring.Options[expiring.Instant]{
		Clock: clk, Lifetime: 1, Expiry: func(at expiring.Instant) expiring.Instant { return at },
	})
	clk.Step(time.Second)
	put(m, 0, m.Now())
	clk.Step(time.Millisecond)
	m.Now()
	if _, stored := m.Get(0); !stored {
		t.Error("a second pass came within a millisecond")
	}
}

func TestGetReadsTheClockSeldomAndOnlyForAMissingKey(t *testing.T) {
	clk := &testkit.CountingClock{Fake: clocktest.NewFake(time.Time{})}
	m := expiring.New[int](expiring.Options[expiring.Instant]{Clock: clk, Expiry: func(at expiring.Instant) expiring.Instant { return at }})
	put(m, 0, expiring.Never)
	for key, most := range []int{0, 100} {
		for range 1000 {
			m.Get(key)
		}
		if clk.Readings > most {
			t.Errorf("1,000 calls for key %d read the clock %d times", key, clk.Readings)
		}
	}
}

func TestABurstLeavesLittleBehindBesideKeysThatStay(t *testing.T) {
	const burst, staying = 60_000, 1000
	for name, end := range map[string]func(*expiring.Map[int, expiring.Instant], *clocktest.Fake){
		"expired": func(_ *expiring.Map[int, expiring.Instant], clk *clocktest.Fake) { clk.Step(time.Hour) },
		"deleted": func(m *expiring.Map[int, expiring.Instant], _ *clocktest.Fake) {
			for key := range burst {
				m.Delete(key, nil)
			}
		},
	} {
		m, clk := newMap(burst + staying)
		before := testkit.LiveHeap()
		for key := range staying {
			put(m, -1-key, expiring.Never)
		}
		for key := range burst {
			put(m, key, time.Minute)
		}
		end(m, clk)
		if left, kept := m.Len(), testkit.LiveHeap()-before; left != staying || kept > 600_000 {
			t.Errorf("%s: %d bytes kept for %d keys", name, kept, left)
		}
		runtime.KeepAlive(m)
	}
}

func TestNothingKeepsAKeyThatWasWaitedForAndDeleted(t *testing.T) {
	type key = *[64]byte
	m := expiring.New[key](expiring.Options[bool]{
		Clock: clocktest.NewFake(time.Time{}), Expiry: func(bool) expiring.Instant { return expiring.Never },
	})
	k := new([64]byte)
	held := weak.Make(k)
	m.Update(k, func(bool) bool { return true })
	testkit.Check(t, m.Wait(t.Context(), k, func(now expiring.Instant) expiring.Instant { return now }))
	m.Delete(k, nil)
	if runtime.GC(); held.Value() != nil {
		t.Error("the key is still reachable")
	}
	runtime.KeepAlive(m)
}

func TestNothingKeepsAKeyThatChangedAndExpired(t *testing.T) {
	clk, key := clocktest.NewFake(time.Time{}), new([64]byte)
	m := expiring.New[*[64]byte](expiring.Options[expiring.Instant]{
		Clock: clk, MaxKeys: 1, Expiry: func(at expiring.Instant) expiring.Instant { return at },
	})
	held := weak.Make(key)
	m.Update(key, func(expiring.Instant) expiring.Instant { return time.Minute })
	m.Update(key, func(expiring.Instant) expiring.Instant { return time.Second })
	clk.Step(time.Hour)
	m.Len()
	if runtime.GC(); held.Value() != nil {
		t.Error("the key is still reachable")
	}
	runtime.KeepAlive(m)
}
