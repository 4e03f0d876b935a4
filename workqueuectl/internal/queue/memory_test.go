package queue

import (
	"runtime"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/testkit"
)

func TestABurstLeavesUnder2MBBehindHoweverItEnds(t *testing.T) {
	for name, burst := range map[string]func(*rig){
		"forgotten while queued": func(r *rig) {
			for key := range 50_000 {
				r.add(key, Changed)
			}
			for key := range 50_000 {
				r.forget(key)
			}
		},
		"forgotten while delayed": func(r *rig) {
			for key := range 150_000 {
				r.addAt(key, second)
			}
			for key := range 150_000 {
				r.forget(key)
			}
		},
		"run after a delay": func(r *rig) {
			for key := range 50_000 {
				r.addAt(key, second)
			}
			for r.advanceTo(second); r.Ready(); {
				r.runNext(Verdict{})
			}
		},
		"run beside keys that stay": func(r *rig) {
			for key := range 100_000 {
				r.add(key, Changed)
			}
			for r.Ready() {
				var run Run[int]
				var v Verdict
				if r.Take(&run, Untimed); run.Key()%1000 == 0 {
					v.Delay = time.Hour
				}
				var beside Run[int]
				r.Take(&beside, Untimed)
				r.Finish(&run, &v, Untimed)
				r.Finish(&beside, &Verdict{}, Untimed)
			}
		},
	} {
		r, before := newRig(t, unlimited), testkit.LiveHeap()
		burst(r)
		if kept := testkit.LiveHeap() - before; kept > 2e6 {
			t.Errorf("%s: %d bytes are kept", name, kept)
		}
		runtime.KeepAlive(r)
	}
}

func TestARetryAllocatesNothingHoweverManyKeysWait(t *testing.T) {
	for _, waiting := range []int{0, 2 * keptTimers} {
		r := newRig(t, unlimited)
		for key := range waiting {
			r.addAt(key, Never-1)
		}
		if allocs := testing.AllocsPerRun(100, func() {
			r.add(-1, Changed)
			r.runNext(Verdict{Err: errBoom, Delay: time.Second})
			r.advanceTo(r.now + second)
			r.runNext(Verdict{})
		}); allocs > 0 {
			t.Errorf("with %d keys waiting, a retry makes %v allocations", waiting, allocs)
		}
	}
}

func TestAModestCrowdOfTimersReusesTheSpaceOfTheLast(t *testing.T) {
	r := newRig(t, unlimited)
	if allocs := testing.AllocsPerRun(3, func() {
		for key := range 1000 {
			r.addAt(key, r.now+second)
		}
		for r.advanceTo(r.now + second); r.Ready(); {
			r.runNext(Verdict{})
		}
	}); allocs > 0 {
		t.Errorf("%v allocations for 1,000 keys", allocs)
	}
}
