package queue

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/index"
)

// The tests of package workqueuectl compare the rules with a model. Those here cover
// what a controller cannot show, such as a call that comes before the alarm has rung.

const second = Instant(time.Second)

var (
	errBoom   = errors.New("boom")
	unlimited = Rate{PerSecond: math.MaxFloat64, Burst: 1}
)

// A rig is a Queue with a clock that the test sets.
type rig struct {
	*testing.T
	Queue[int]
	hasher   index.Hasher[int]
	now      Instant
	readings int // of the clock
}

func newRig(t *testing.T, rate Rate) *rig {
	t.Helper()
	r := &rig{T: t, hasher: index.NewHasher[int]()}
	r.Queue = New[int](Config{Rate: rate, RetryRate: Rate{PerSecond: 1, Burst: 1}, LoneAfter: time.Minute, Now: func() Instant {
		r.readings++
		return r.now
	}})
	return r
}

func (r *rig) add(key int, why Cause) { r.Add(r.hasher.Hash(key), key, why, Untimed) }

func (r *rig) addAt(key int, due Instant) { r.AddAt(r.hasher.Hash(key), key, due) }

func (r *rig) forget(key int) { r.Forget(r.hasher.Hash(key), key) }

func (r *rig) advanceTo(now Instant) {
	r.now = now
	r.Advance(now)
}

// runNext runs the next key, with that verdict.
func (r *rig) runNext(v Verdict) {
	if !r.Ready() {
		r.Fatalf("at %d, no key is ready", r.now)
	}
	var run Run[int]
	r.Take(&run, Untimed)
	r.Finish(&run, &v, Untimed)
}

func (r *rig) wantStatus(key int, want Status) {
	r.Helper()
	if got := r.Status(r.hasher.Hash(key), key); got != want {
		r.Errorf("at %d, key %d has %+v, want %+v", r.now, key, got, want)
	}
}

func TestOnlyAFailureReadsTheClock(t *testing.T) {
	r := newRig(t, unlimited)
	r.add(1, Changed)
	r.add(2, Listed)
	r.add(3, Resynced)
	r.runNext(Verdict{})
	r.runNext(Verdict{})
	if r.readings != 0 {
		t.Errorf("healthy keys read the clock %d times", r.readings)
	}
	r.now = 5 * second
	r.runNext(Verdict{Err: errBoom, Delay: time.Second})
	r.wantStatus(3, Status{WaitsUntil: 6 * second, Failures: 1, LastError: errBoom})
}

func TestAChangeThatRunsAKeyEarlyNeedsNoAdvance(t *testing.T) {
	r := newRig(t, unlimited)
	r.add(1, Changed)
	r.runNext(Verdict{Err: errBoom, Delay: time.Minute})
	r.now = second
	r.add(1, SpecChanged)
	r.wantStatus(1, Status{Queued: true, WaitsUntil: Never, Failures: 1, LastError: errBoom})
}

func TestADroppedKeyStartsAfreshExactlyASecondLater(t *testing.T) {
	r := newRig(t, unlimited)
	for key := range 3 {
		r.add(key, Changed)
		r.runNext(Verdict{Err: errBoom, Delay: time.Minute, Drop: true})
	}
	r.addAt(0, second-1)
	r.wantStatus(0, Status{WaitsUntil: 60 * second})
	r.addAt(1, second)
	r.wantStatus(1, Status{WaitsUntil: second})
	r.now = second
	r.add(2, Changed)
	r.wantStatus(2, Status{Queued: true, WaitsUntil: Never})
}

func TestAnEventJustAfterADropWaitsNoLongerThanAShortBackoff(t *testing.T) {
	r := newRig(t, unlimited)
	r.add(1, Changed)
	r.runNext(Verdict{Err: errBoom, Delay: 100 * time.Millisecond, Drop: true})
	r.add(1, Changed)
	r.advanceTo(second / 10)
	r.wantStatus(1, Status{Queued: true, WaitsUntil: Never})
}

func TestAListedKeyCountsAsTriedOnlyOnce(t *testing.T) {
	r := newRig(t, unlimited)
	r.add(1, Listed)
	r.add(2, Listed)
	for range 2 {
		r.add(1, Urgent)
		r.runNext(Verdict{Err: errBoom, Delay: time.Second})
		if untried := r.Untried(); untried != 1 {
			t.Fatalf("%d keys are untried, want 1", untried)
		}
	}
}

func TestAQueueIsNotDrainedWhileAnyKeyIsQueuedRunningOrToBeRetried(t *testing.T) {
	for kinds := range 8 {
		r := newRig(t, unlimited)
		toRetry, isRunning, isQueued := kinds&1 != 0, kinds&2 != 0, kinds&4 != 0
		if toRetry {
			r.add(1, Changed)
			r.runNext(Verdict{Err: errBoom, Delay: time.Second})
		}
		if isRunning {
			r.add(2, Changed)
			r.Take(new(Run[int]), Untimed)
		}
		if isQueued {
			r.add(3, Changed)
		}
		if r.Drained() != (kinds == 0) {
			t.Errorf("to retry %v, running %v, queued %v: Drained is %v", toRetry, isRunning, isQueued, r.Drained())
		}
	}
}

func TestAuditReturnsEachLongRunOnce(t *testing.T) {
	r := newRig(t, unlimited)
	for key := range 2 {
		r.add(key, Changed)
		r.Take(new(Run[int]), Instant(key)*second)
	}
	for key := range 2 {
		if long, more := r.Audit(time.Minute, Instant(60+key)*second); len(long) != 1 || long[0] != key || more != (key == 0) {
			t.Errorf("audit %d returned %v and %v", key, long, more)
		}
	}
}

func TestAnEmptyQueueAsksForNoWakeWhileItsTokensRefill(t *testing.T) {
	r := newRig(t, Rate{PerSecond: 1, Burst: 1})
	r.add(1, Changed)
	r.runNext(Verdict{Err: errBoom, Delay: time.Second})
	r.advanceTo(second)
	r.runNext(Verdict{Err: errBoom, Delay: time.Second})
	r.forget(1)
	if r.advanceTo(second); r.NextWake() != Never {
		t.Errorf("it asks to be woken at %d", r.NextWake())
	}
}

func TestTheLongestDelayStillEndsBeforeNever(t *testing.T) {
	for _, start := range []Instant{0, 1, Never - 1} {
		if end := start.Add(math.MaxInt64); end != Never-1 {
			t.Errorf("from %d it ends at %d", start, end)
		}
	}
}
