package httpbackoff_test

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/internal/testkit"
)

// busiestSecond returns the most of the sorted times that fall within one second.
func busiestSecond(times []time.Duration) (most int) {
	for first, at := range times {
		end, _ := slices.BinarySearch(times, at+time.Second)
		most = max(most, end-first)
	}
	return most
}

func TestWaitersDoNotAllLeaveAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		for name, wait := range map[string]func() time.Duration{
			"Wrap": func() time.Duration { return send(t.Context(), hosts, pods, replying(200)) },
			"SleepWithContext": func() time.Duration {
				began := time.Now()
				hosts.SleepWithContext(t.Context(), time.Second)
				return time.Since(began)
			},
		} {
			hosts.UpdateBackoffWithContext(t.Context(), parse(pods), nil, 200)
			send(t.Context(), hosts, pods, replying(503))
			waits := together(200, wait)
			if waits[0] != time.Second || waits[1] != 1100*time.Millisecond || waits[199] > 10*time.Second || busiestSecond(waits) > 50 {
				t.Errorf("%s: waited %v, %v and at most %v; %d left in one second", name, waits[0], waits[1], waits[199], busiestSecond(waits))
			}
		}
	})
}

func TestASleepWaitsForItsTurnOnlyAmongOthersAndNeverForNoDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts, began := exactHosts(t), time.Now()
		hosts.SleepWithContext(t.Context(), time.Millisecond)
		hosts.SleepWithContext(t.Context(), time.Millisecond)
		go hosts.SleepWithContext(t.Context(), time.Hour)
		synctest.Wait()
		hosts.SleepWithContext(t.Context(), 0)
		hosts.SleepWithContext(t.Context(), 0)
		if took := time.Since(began); took != 2*time.Millisecond {
			t.Errorf("slept for %v", took)
		}
	})
}

func TestABacklogLeavesAtNoMoreThanTwiceItsClientsRate(t *testing.T) {
	for _, qps := range []int{5, 20} {
		synctest.Test(t, func(t *testing.T) {
			began, requests := time.Now(), 35*qps
			var mu sync.Mutex
			var arrivals []time.Duration
			client := newClient(t, exactHosts(t), &rest.Config{Host: server, QPS: float32(qps), Burst: 1, Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
				mu.Lock()
				defer mu.Unlock()
				if arrivals = append(arrivals, time.Since(began)); len(arrivals) == 1 {
					return replying(429, "40")(r)
				}
				return replying(200)(r)
			})})
			var callers sync.WaitGroup
			for range requests {
				callers.Go(func() {
					if err := client.Pods("a").Delete(t.Context(), "b", metav1.DeleteOptions{}); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			// One more is the request that client-go repeats.
			if most := busiestSecond(arrivals); most > 2*qps+2 || time.Since(began) > 62*time.Second {
				t.Errorf("%d a second: %d requests in one second, and the last after %v", qps, most, time.Since(began))
			}
		})
	}
}

func TestWaitersLeaveInOrderAndANewRequestDoesNotWaitForThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		send(t.Context(), hosts, pods, replying(503))
		waits := make([]time.Duration, 20)
		var waiters sync.WaitGroup
		for i := range waits {
			waiters.Go(func() { waits[i] = send(t.Context(), hosts, pods, replying(200)) })
			synctest.Wait()
		}
		synctest.Sleep(1050 * time.Millisecond)
		if waited := send(t.Context(), hosts, pods, replying(200)); waited != 0 {
			t.Errorf("a new request waited %v", waited)
		}
		if waiters.Wait(); !slices.IsSorted(waits) {
			t.Errorf("waited %v", waits)
		}
	})
}

func TestWaitersThatGiveUpDoNotHoldTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		send(t.Context(), hosts, pods, replying(503))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		for range 10 {
			go send(ctx, hosts, pods, replying(200))
			go hosts.SleepWithContext(ctx, time.Hour)
		}
		synctest.Wait()
		if waited := send(t.Context(), hosts, pods, replying(200)); waited != time.Second {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestAWaiterWaitsOnWhenTheOneBeforeItFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		send(t.Context(), hosts, pods, replying(500))
		if waits := together(2, func() time.Duration { return send(t.Context(), hosts, pods, replying(500)) }); waits[1]-waits[0] < 2*time.Second {
			t.Errorf("waited %v", waits)
		}
	})
}

func TestAfterMaxARequestWaitsOnlyForItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		send(t.Context(), hosts, pods, replying(500))
		waits := together(100, func() time.Duration { return send(t.Context(), hosts, pods, replying(500)) })
		// Five leave after 1, 3, 7, 15 and 31 s. The pace does not grow, since all fail.
		if waits[5] != time.Minute || waits[99] != time.Minute+94*100*time.Millisecond {
			t.Errorf("the sixth waited %v, and the last %v", waits[5], waits[99])
		}
	})
}

func TestLinesAndDelaysLeaveNoMemoryBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hosts := exactHosts(t)
		before := testkit.LiveHeap()
		for i := range 5000 {
			url := pods + "/" + time.Duration(i).String() + "/log"
			send(t.Context(), hosts, url, replying(500))
			send(t.Context(), hosts, url, replying(500))
		}
		if kept := testkit.LiveHeap() - before; kept > 200_000 {
			t.Errorf("%d bytes kept", kept)
		}
		expectDelay(t, hosts, pods, 0)
	})
}
