package backoff_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
)

func TestContainerRestartsAreDelayedAsByTheKubelet(t *testing.T) {
	for _, tc := range []struct {
		name           string
		exitOfEighth   int
		starts, delays []int
	}{
		{"a long run starts over", 129, []int{1, 2, 4, 8, 130}, []int{1, 2, 2, 4, 4, 4, 4, 8, 1}},
		{"a run two seconds shorter does not", 127, []int{1, 2, 4, 8}, []int{1, 2, 2, 4, 4, 4, 4, 8, 8}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			b, clk := newBackoff[string](t, exact)
			var starts, delays []int
			exited := start
			for _, second := range []int{1, 2, 3, 4, 5, 6, 7, 8, 130} {
				clk.Step(seconds(second) - clk.Since(start))
				if b.RemainingSince("app", exited) == 0 {
					b.NextSince("app", exited)
					starts, exited = append(starts, second), clk.Now()
					if second == 8 {
						exited = start.Add(seconds(tc.exitOfEighth))
					}
				}
				delays = append(delays, int(b.Delay("app")/time.Second))
			}
			if !slices.Equal(starts, tc.starts) || !slices.Equal(delays, tc.delays) {
				t.Errorf("started at %v with delays %v, want %v and %v", starts, delays, tc.starts, tc.delays)
			}
		})
	}
}

func TestImagePullsAreRefusedAsByTheKubelet(t *testing.T) {
	b, clk := newBackoff[string](t, exact)
	var got []string
	for range 6 {
		if b.Remaining("image") > 0 {
			got = append(got, "refused")
		} else {
			b.Next("image")
			got = append(got, "fail")
		}
		clk.Step(time.Second)
	}
	if want := []string{"fail", "fail", "refused", "fail", "refused", "refused"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRandomSequencesAgreeWithFlowcontrol(t *testing.T) {
	for seed := range uint64(200) {
		agreeWithFlowcontrol(t, seed, seed%2 == 0)
	}
}

func agreeWithFlowcontrol(t *testing.T, seed uint64, byEvent bool) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 0))
	ours, clk := newBackoff[string](t, exact)
	theirs := flowcontrol.NewFakeBackOff(exact.Initial, exact.Max, clk)
	for step := range 300 {
		clk.Step(seconds([]int{0, 0, 1, 1, 2, 3, 8, 30, 59, 60, 61, 120, 121}[random.IntN(13)]))
		key, now := []string{"a", "b"}[random.IntN(2)], clk.Now()
		event := now.Add(-seconds(random.IntN(181))) // as late as a key's keeping allows

		waits, theyWait := ours.Remaining(key) > 0, theirs.IsInBackOffSinceUpdate(key, now)
		if byEvent && waits == theyWait {
			waits, theyWait = ours.RemainingSince(key, event) > 0, theirs.IsInBackOffSince(key, event)
		}
		if waits != theyWait {
			t.Fatalf("seed %d, step %d: in backoff: %v, flowcontrol says %v", seed, step, waits, theyWait)
		}

		var delay time.Duration
		switch op := random.IntN(10); {
		case op == 0:
			ours.Reset(key)
			theirs.Reset(key)
		case op < 3:
			continue
		case byEvent:
			delay = ours.NextSince(key, event)
			theirs.Next(key, event)
		default:
			delay = ours.Next(key)
			theirs.Next(key, now)
		}
		if want := theirs.Get(key); delay != want || ours.Delay(key) != want {
			t.Fatalf("seed %d, step %d: delay %v, then %v; flowcontrol says %v", seed, step, delay, ours.Delay(key), want)
		}
	}
}

func TestRateLimiterAgreesWithClientGos(t *testing.T) {
	b, _ := newBackoff[int](t, exact)
	var ours workqueue.TypedRateLimiter[int] = b.RateLimiter()
	theirs := workqueue.NewTypedItemExponentialFailureRateLimiter[int](exact.Initial, exact.Max)
	random := rand.New(rand.NewPCG(1, 0))
	for step := range 1000 {
		key := random.IntN(3)
		if random.IntN(20) == 0 {
			ours.Forget(key)
			theirs.Forget(key)
		} else {
			expect(t, "When", ours.When(key), theirs.When(key))
		}
		if got, want := ours.NumRequeues(key), theirs.NumRequeues(key); got != want {
			t.Fatalf("step %d: NumRequeues is %d, want %d", step, got, want)
		}
	}
}
