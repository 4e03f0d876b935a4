package workqueuectl_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

const outageKeys = 5000

// An outage is a backend that fails for every key until it is mended.
type outage struct {
	mended    atomic.Bool
	successes atomic.Int64
}

func (o *outage) handle(_ context.Context, k key) (result, error) {
	if !o.mended.Load() || k.Namespace == "broken" {
		return result{}, errBoom
	}
	o.successes.Add(1)
	return result{}, nil
}

func numbered(namespace string, n int) []key {
	keys := make([]key, n)
	for i := range keys {
		keys[i] = key{Namespace: namespace, Name: fmt.Sprint(i)}
	}
	return keys
}

// addAll adds the keys, and returns the calls that they cause at once.
func (r *rig) addAll(keys []key) []string {
	for _, k := range keys {
		r.Add(k)
	}
	return r.takeCalls()
}

func TestByDefault5000FailingKeysMake199RetriesIn10SecondsAndRecoverAtOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		backend, registry := new(outage), prometheus.NewRegistry()
		r.launch(options{Workers: 4, Registerer: registry}, backend.handle)
		if calls := r.addAll(numbered("", outageKeys)); len(calls) != outageKeys {
			t.Fatalf("%d first attempts", len(calls))
		}
		r.step(10 * time.Second)
		if retries := len(r.takeCalls()); retries != 199 {
			t.Errorf("%d retries, want client-go's 199", retries)
		}
		r.wantLen(0)
		if held := testkit.Metrics(r, registry)[`nodekit_workqueue_throttled_retries{name="test"}`]; held < outageKeys-10 {
			t.Errorf("the gauge says that %v retries are held back", held)
		}
		r.wantHealthy()

		r.Add(a)
		r.wantCalls("a") // new work does not wait for the limit

		backend.mended.Store(true)
		r.step(300 * time.Millisecond)
		if successes := backend.successes.Load(); successes != outageKeys+1 {
			t.Errorf("%d keys have recovered", successes)
		}
	})
}

func TestUnderTheLimitEveryFailingKeyGetsItsTurn(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{}, fail)
		r.addAll(numbered("", 1000))
		r.step(100 * time.Second)
		if retried := slices.Compact(slices.Sorted(slices.Values(r.takeCalls()))); len(retried) != 1000 {
			t.Errorf("%d keys were retried", len(retried))
		}
	})
}

func TestRetriesDoNotSaveUpTokensWhileTheWorkerIsBusy(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{}, func(_ context.Context, k key) (result, error) {
			if k == a {
				time.Sleep(time.Minute)
				return result{}, nil
			}
			return result{}, errBoom
		})
		r.addAll(append(numbered("", 1000), a))
		r.Add(b)
		r.step(time.Minute)
		if calls := r.takeCalls(); len(calls) != 1+100 || calls[0] != "b" {
			t.Errorf("%d calls from %q on, want b and one burst", len(calls), calls[0])
		}
	})
}

func TestAMendedSecretRunsAllItsKeysAheadOfRetriesThatStillFail(t *testing.T) {
	inBubble(t, func(r *rig) {
		backend, secrets, dependents := new(outage), newInformer(), numbered("", outageKeys)
		r.build(options{}, backend.handle)
		r.check(workqueuectl.WatchMapped(r.Controller, secrets, func(*corev1.Pod) []key { return dependents }))
		r.start()
		secrets.list(pod("secret", "S", 1))
		r.addAll(numbered("broken", 1000))
		r.step(10 * time.Minute)
		r.takeCalls()

		secrets.OnUpdate(pod("secret", "S", 1), pod("secret", "S", 2)) // this one mends nothing
		r.step(10 * time.Second)
		calls := r.takeCalls()
		timed := len(slices.DeleteFunc(slices.Clone(calls), func(call string) bool { return !strings.HasPrefix(call, "broken/") }))
		if len(calls) != 100 || timed < 100/8 || timed > 100/8+1 {
			t.Errorf("%d runs in 10 s, %d of them timed retries; want 100, and one in eight", len(calls), timed)
		}

		r.step(10 * time.Minute)
		backend.mended.Store(true)
		secrets.OnUpdate(pod("secret", "S", 2), pod("secret", "S", 3))
		r.step(time.Second)
		if successes := backend.successes.Load(); successes < outageKeys-10 { // ten failed within the last second
			t.Errorf("%d keys have recovered", successes)
		}
	})
}

func TestRetriesGetOneRunInEightHoweverBusyTheFastLane(t *testing.T) {
	inBubble(t, func(r *rig) {
		g := make(gate)
		r.launch(options{Retry: exact}, g.handle)
		r.Add(b)
		g <- errBoom
		r.addAll(numbered("", 10))
		r.step(time.Second)
		close(g)
		r.wantCalls("1", "2", "3", "4", "5", "6", "7", "b", "8", "9")
	})
}

func TestRateLimitsEveryKindOfRun(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{Workers: 1, Retry: exact, Rate: workqueuectl.Rate{PerSecond: 0.1, Burst: 2}}, func(_ context.Context, k key) (result, error) {
			if k == a && r.Status(a).Failures == 0 {
				return result{}, errBoom
			}
			return result{}, nil
		})
		r.Add(a)
		r.Add(b)
		r.AddNow(named("c"))
		r.wantCalls("a", "b")
		r.wantLen(1)
		r.wantCallsAfter(10*time.Second, "c")
		r.wantCallsAfter(10*time.Second, "a")
		r.Add(b)
		r.wantCallsAfter(10*time.Second, "b") // a success gives no token of Rate back
	})
}

func TestRatesAtTheEdgesOfTheirRangeNeitherWrapAroundNorStall(t *testing.T) {
	for rate, want := range map[workqueuectl.Rate]int{
		{PerSecond: 1}:                           1,
		{PerSecond: math.SmallestNonzeroFloat64}: 1,
		{PerSecond: 1, Burst: math.MaxInt}:       300,
		{PerSecond: 1e9}:                         300,
		{PerSecond: workqueuectl.Unlimited}:      300,
		{PerSecond: math.Inf(1)}:                 300,
	} {
		inBubble(t, func(r *rig) {
			r.launch(options{Rate: rate}, succeed)
			if calls := r.addAll(numbered("", 300)); len(calls) != want {
				t.Errorf("%+v: %d runs, want %d", rate, len(calls), want)
			}
		})
	}
}

func TestDrainWaitsForRetriesThatTheLimitHoldsBack(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{Retry: exact, RetryRate: workqueuectl.Rate{PerSecond: 0.001, Burst: 1}}, fail)
		r.Add(a)
		soon, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		testkit.ErrorContains(t, r.Drain(soon), `0 queued, 0 running and 1 to be retried, such as "a" (last error "boom")`)
		r.wantCalls("a", "a")
		r.AddNow(a)
		r.wantCalls("a")
	})
}
