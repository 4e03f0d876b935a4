package backoff_test

import (
	"math"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

var (
	start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	exact = backoff.Policy{Initial: time.Second, Max: time.Minute, Jitter: backoff.NoJitter}
)

func TestMain(m *testing.M) { testkit.Main(m) }

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func newBackoff[K comparable](t *testing.T, policy backoff.Policy) (*backoff.Backoff[K], *clocktest.Fake) {
	t.Helper()
	clk := clocktest.NewFake(start)
	return mustNew[K](t, backoff.Options{Policy: policy, Clock: clk}), clk
}

func mustNew[K comparable](t *testing.T, opts backoff.Options) *backoff.Backoff[K] {
	t.Helper()
	b, err := backoff.New[K](opts)
	testkit.Check(t, err)
	return b
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestAKeyIsFreeExactlyWhenItsDelayEnds(t *testing.T) {
	b, clk := newBackoff[string](t, backoff.Policy{})
	delay := b.Next("a")
	expect(t, "another key", b.Remaining("b"), 0)
	clk.Step(delay - 1)
	expect(t, "just before", b.Remaining("a"), 1)
	clk.Step(1)
	expect(t, "at the end", b.Remaining("a"), 0)
	expect(t, "Delay", b.Delay("a"), delay)
	expect(t, "Len", b.Len(), 1)
}

func TestAKeyStartsOverAfterStrictlyMoreThanResetAfter(t *testing.T) {
	b, clk := newBackoff[string](t, exact)
	b.Next("on time")
	b.Next("late")
	clk.Step(2 * time.Minute)
	expect(t, "Len at ResetAfter", b.Len(), 2)
	expect(t, "Delay at ResetAfter", b.Delay("late"), time.Second)
	expect(t, "Next at ResetAfter", b.Next("on time"), 2*time.Second)
	clk.Step(1)
	expect(t, "Delay after it", b.Delay("late"), 0)
	expect(t, "Len after it", b.Len(), 1)
	expect(t, "Next after it", b.Next("late"), time.Second)
}

func TestAKeyOfNextSinceIsKeptForLateEvents(t *testing.T) {
	b, clk := newBackoff[string](t, exact)
	b.NextSince("a", start)
	b.NextSince("b", start)
	clk.Step(5 * time.Minute)
	expect(t, "Len", b.Len(), 2)
	expect(t, "a late event", b.NextSince("a", start.Add(2*time.Minute)), 2*time.Second)
	clk.Step(1)
	expect(t, "a later one", b.NextSince("b", start), time.Second)
	clk.Step(5*time.Minute + 1)
	expect(t, "Len in the end", b.Len(), 0)
}

func TestDisabledNeverDelays(t *testing.T) {
	b, _ := newBackoff[string](t, backoff.Policy{Initial: time.Hour, Disabled: true})
	future := start.Add(time.Second)
	for _, d := range []time.Duration{b.Next("a"), b.NextSince("a", start), b.Delay("a"), b.Remaining("a"), b.RemainingSince("a", future)} {
		expect(t, "delay", d, 0)
	}
}

func TestJitterSpreadsDelaysAtTheCap(t *testing.T) {
	b, _ := newBackoff[int](t, backoff.Policy{Initial: time.Second, Max: time.Minute, Jitter: 0.5})
	distinct, tenths := map[time.Duration]bool{}, map[time.Duration]bool{}
	for key := range 1000 {
		for range 10 {
			b.Next(key)
		}
		delay := b.Delay(key)
		if delay < 30*time.Second || delay > time.Minute {
			t.Fatalf("key %d has a delay of %v", key, delay)
		}
		distinct[delay], tenths[(time.Minute-delay)/(3*time.Second)] = true, true
	}
	if len(distinct) < 950 || len(tenths) != 10 {
		t.Errorf("1,000 keys have %d delays, in %d tenths of the range", len(distinct), len(tenths))
	}
}

func TestNothingOverflows(t *testing.T) {
	const longest = time.Duration(math.MaxInt64)
	b, clk := newBackoff[string](t, backoff.Policy{Initial: 1, Max: longest, Jitter: backoff.NoJitter})
	clk.Step(time.Hour)
	for failures, last := 0, time.Duration(0); failures < 200; failures++ {
		delay := b.NextSince("a", time.Time{})
		if delay < last {
			t.Fatalf("the delay fell from %v to %v", last, delay)
		}
		last = delay
	}
	clk.Step(time.Hour)
	expect(t, "Remaining", b.Remaining("a"), longest-time.Hour)
	expect(t, "since the far past", b.RemainingSince("a", time.Time{}), 0)
	expect(t, "since the far future", b.RemainingSince("a", start.AddDate(5000, 0, 0)), longest)
	expect(t, "Len", b.Len(), 1)
}

func TestAClockSetBackDoesNotLengthenADelay(t *testing.T) {
	b, clk := newBackoff[string](t, exact)
	b.Next("a")
	clk.Step(-time.Hour)
	expect(t, "Remaining", b.Remaining("a"), time.Second)
	expect(t, "RemainingSince", b.RemainingSince("a", start), time.Second)
	expect(t, "a healthy key", b.Remaining("b"), 0)
}

func TestAKnownKeyAllocatesNothing(t *testing.T) {
	for _, maxKeys := range []int{0, 10} {
		b := mustNew[string](t, backoff.Options{MaxKeys: maxKeys})
		expect(t, "allocations", testing.AllocsPerRun(1000, func() {
			b.Reset("a")
			b.Next("a")
			b.NextSince("a", start)
			b.Delay("a")
			b.Remaining("a")
			b.RemainingSince("a", start)
			b.RateLimiter().When("a")
		}), 0)
	}
}

func TestAnyCallGivesTheMemoryOfExpiredKeysBack(t *testing.T) {
	for name, call := range map[string]func(*backoff.Backoff[int]){
		"Next":      func(b *backoff.Backoff[int]) { b.Next(-1) },
		"Remaining": func(b *backoff.Backoff[int]) { b.Remaining(-1) },
		"Reset":     func(b *backoff.Backoff[int]) { b.Reset(-1) },
	} {
		b, clk := newBackoff[int](t, exact)
		before := testkit.LiveHeap()
		for key := range 100_000 {
			b.Next(key)
		}
		clk.Step(time.Hour)
		for range 1000 {
			call(b)
		}
		if kept := testkit.LiveHeap() - before; kept > 200_000 {
			t.Errorf("%s: %d bytes kept", name, kept)
		}
		runtime.KeepAlive(b)
	}
}

func TestMemoryComesBackBesideAKeyThatKeepsFailing(t *testing.T) {
	b, clk := newBackoff[int](t, exact)
	before := testkit.LiveHeap()
	for key := range 100_000 {
		b.Next(key)
	}
	for range 1000 {
		clk.Step(time.Second)
		b.Next(0)
	}
	if kept := testkit.LiveHeap() - before; kept > 200_000 {
		t.Errorf("%d bytes kept", kept)
	}
	expect(t, "failures", b.RateLimiter().NumRequeues(0), 1001)
}

func TestAWeekOfNewKeysLeavesNothingBehind(t *testing.T) {
	b, clk := newBackoff[int](t, exact)
	before := testkit.LiveHeap()
	for key := 0; clk.Since(start) < 7*24*time.Hour; key++ {
		b.Next(key)
		clk.Step(10 * time.Second)
	}
	if kept := testkit.LiveHeap() - before; kept > 200_000 {
		t.Errorf("%d bytes kept", kept)
	}
	expect(t, "Len", b.Len(), 12)
}

func TestAtMaxKeysTheQuietestKeyMakesRoom(t *testing.T) {
	clk := clocktest.NewFake(start)
	b := mustNew[string](t, backoff.Options{Policy: exact, Clock: clk, MaxKeys: 3})
	for _, key := range []string{"a", "b", "c", "a", "d"} {
		b.Next(key)
		clk.Step(time.Second)
	}
	for key, want := range map[string]int{"a": 2, "b": 0, "c": 1, "d": 1} {
		expect(t, key, b.Delay(key), seconds(want))
	}
}

func TestAKeyThatDoesNotEqualItselfTakesNoRoom(t *testing.T) {
	b := mustNew[float64](t, backoff.Options{Policy: exact, MaxKeys: 1})
	b.Next(1)
	expect(t, "Next", b.Next(math.NaN()), time.Second)
	expect(t, "When", b.RateLimiter().When(math.NaN()), time.Second)
	expect(t, "the other key", b.Delay(1), time.Second)
}

func TestEachFailureOfAKeyHasItsOwnJitter(t *testing.T) {
	b, _ := newBackoff[int](t, backoff.Policy{Initial: time.Minute, Max: time.Minute, Jitter: 1})
	distinct, tenths := map[time.Duration]bool{}, map[time.Duration]bool{}
	for range 1000 {
		delay := b.Next(0)
		distinct[delay], tenths[(time.Minute-delay)/(6*time.Second)] = true, true
	}
	if len(distinct) != 1000 || len(tenths) != 10 {
		t.Errorf("1,000 failures have %d delays, in %d tenths of the range", len(distinct), len(tenths))
	}
}

func TestConcurrentFailuresAllCount(t *testing.T) {
	b, _ := newBackoff[int](t, exact)
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := range 500 {
				b.Next(-1)
				b.Next(caller*1000 + i)
				b.Reset(caller*1000 + i)
			}
		})
	}
	callers.Wait()
	expect(t, "failures", b.RateLimiter().NumRequeues(-1), 4000)
	expect(t, "Len", b.Len(), 1)
}

func TestNewNamesTheBadField(t *testing.T) {
	for field, opts := range map[string]backoff.Options{"MaxKeys": {MaxKeys: -1}, "Policy.Max": {Policy: backoff.Policy{Max: -1}}} {
		_, err := backoff.New[int](opts)
		testkit.ErrorContains(t, err, field)
	}
}
