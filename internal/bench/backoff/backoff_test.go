package backoff_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/bench"
	"github.com/nodekit/nodekit/internal/testkit"
)

// Both sides have jitter, and no key expires while a benchmark runs.
var policy = backoff.Policy{Initial: time.Second, Max: time.Hour, Jitter: 0.2}

// An implementation returns its operations, by name, on a new and empty backoff.
type implementation struct {
	name string
	new  func(*testing.B) map[string]func(key string)
}

var implementations = []implementation{{"nodekit", ours}, {"client-go", theirs}}

func ours(b *testing.B) map[string]func(string) {
	b.Helper()
	keys := newBackoff(b, backoff.Options{Policy: policy})
	exit := time.Now()
	cycle := func(key string) {
		keys.Reset(key)
		for range 4 {
			keys.Remaining(key)
			keys.Next(key) // returns the delay
		}
	}
	return map[string]func(string){
		"Cycle":               cycle,
		"CycleWithOneReading": cycle,
		"Next":                func(key string) { keys.Next(key) },
		"NextSince":           func(key string) { keys.NextSince(key, exit) },
		"Delay":               func(key string) { keys.Delay(key) },
		"Remaining":           func(key string) { keys.Remaining(key) },
		"RemainingSince":      func(key string) { keys.RemainingSince(key, exit) },
		"RateLimiter":         limiterCycle(keys.RateLimiter()),
	}
}

func theirs(*testing.B) map[string]func(string) {
	keys := flowcontrol.NewBackOffWithJitter(policy.Initial, policy.Max, policy.Jitter)
	exit := time.Now()
	cycle := func(key string) {
		keys.Reset(key)
		for range 4 {
			keys.IsInBackOffSinceUpdate(key, time.Now())
			keys.Next(key, time.Now()) // the attempt lies between the two
			keys.Get(key)
		}
	}
	return map[string]func(string){
		"Cycle": cycle,
		"CycleWithOneReading": func(key string) {
			keys.Reset(key)
			for range 4 {
				now := time.Now()
				keys.IsInBackOffSinceUpdate(key, now)
				keys.Next(key, now)
				keys.Get(key)
			}
		},
		"Next":           func(key string) { keys.Next(key, time.Now()) },
		"NextSince":      func(key string) { keys.Next(key, exit) },
		"Delay":          func(key string) { keys.Get(key) },
		"Remaining":      func(key string) { keys.IsInBackOffSinceUpdate(key, time.Now()) },
		"RemainingSince": func(key string) { keys.IsInBackOffSince(key, exit) },
		"RateLimiter":    limiterCycle(workqueue.NewTypedItemExponentialFailureRateLimiter[string](policy.Initial, policy.Max)),
	}
}

func limiterCycle(limiter workqueue.TypedRateLimiter[string]) func(string) {
	return func(key string) {
		limiter.Forget(key)
		for range 4 {
			limiter.When(key)
		}
	}
}

// floor does only what each operation cannot do without: a lookup in a Go map under a
// lock for each call, and a reading of the monotonic clock where the result depends on
// the time. It computes no delay, and removes no key.
func floor(*testing.B) map[string]func(string) {
	var mu sync.Mutex
	counts, epoch := map[string]time.Duration{}, time.Now()
	lookUp := func(key string, add time.Duration) {
		mu.Lock()
		counts[key] += add
		mu.Unlock()
	}
	timedLookUp := func(key string) { lookUp(key, time.Since(epoch)) }
	return map[string]func(string){
		"Cycle": func(key string) {
			lookUp(key, 1) // Reset
			lookUp(key, 1) // Remaining, of a healthy key
			for range 7 {
				timedLookUp(key)
			}
		},
		"RateLimiter": func(key string) {
			for range 5 {
				lookUp(key, 1)
			}
		},
		"Next": timedLookUp, "Delay": timedLookUp, "Remaining": timedLookUp,
	}
}

func BenchmarkBackoff(b *testing.B) {
	few := podKeys(1000)
	for _, keys := range [][]string{few, podKeys(1_000_000)} {
		for _, op := range []string{"Cycle", "RateLimiter"} {
			b.Run(fmt.Sprintf("%s/keys=%d", op, len(keys)), func(b *testing.B) {
				bench.OnCPUs(b, func(b *testing.B, cpus int) { b.Helper(); compare(b, op, op, keys, cpus) })
			})
		}
	}
	for _, op := range []string{"CycleWithOneReading", "Next", "NextSince", "Delay", "Remaining", "RemainingSince"} {
		b.Run(fmt.Sprintf("%s/keys=%d", op, len(few)), func(b *testing.B) { compare(b, "Next", op, few, 1) })
	}
}

// compare times op on keys that have each been through prepare.
func compare(b *testing.B, prepare, op string, keys []string, cpus int) {
	b.Helper()
	sides := implementations
	if cpus == 1 && floor(b)[op] != nil { // on two CPUs, its one lock is no floor
		sides = append(slices.Clone(sides), implementation{"floor", floor})
	}
	for _, impl := range sides {
		prepared := sync.OnceValue(func() func(string) {
			ops := impl.new(b)
			for _, key := range keys {
				ops[prepare](key)
			}
			runtime.GC()
			return ops[op]
		})
		bench.Impl(b, impl.name, cpus, func(b *testing.B) {
			b.Helper()
			run := prepared()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				// Not in the order of insertion, in which both sides' entries lie in memory.
				for i := rand.N(len(keys)); pb.Next(); i = (i + 7919) % len(keys) {
					run(keys[i])
				}
			})
		})
	}
}

func BenchmarkBackoffMemory(b *testing.B) {
	for _, size := range []int{1000, 1_000_000} {
		keys := podKeys(size)
		for _, impl := range implementations {
			b.Run(fmt.Sprintf("keys=%d/impl=%s", size, impl.name), func(b *testing.B) {
				var held int64
				for b.Loop() {
					before := testkit.LiveHeap()
					fail := impl.new(b)["Next"]
					for _, key := range keys {
						fail(key)
					}
					held = testkit.LiveHeap() - before
					runtime.KeepAlive(fail)
				}
				b.ReportMetric(float64(held)/float64(size), "B/key")
			})
		}
	}
}

// BenchmarkBackoffExpiry reports the longest call while half of a million keys
// expire. No lock is held for longer than the call that holds it.
func BenchmarkBackoffExpiry(b *testing.B) {
	keys := podKeys(1_000_000)
	measure := func(b *testing.B, start func(*clocktest.Fake) (fail func(string), clean func()), calls int) {
		b.Helper()
		var longest time.Duration
		for b.Loop() {
			clk := clocktest.NewFake(time.Now())
			fail, clean := start(clk)
			for i, key := range keys {
				if i == len(keys)/2 {
					clk.Step(policy.Max / 2)
				}
				fail(key)
			}
			clk.Step(2 * policy.Max)
			runtime.GC()
			for range calls {
				began := time.Now()
				clean()
				longest = max(longest, time.Since(began))
			}
		}
		b.ReportMetric(float64(longest), "ns/call")
	}
	b.Run("longest/impl=nodekit", func(b *testing.B) {
		measure(b, func(clk *clocktest.Fake) (func(string), func()) {
			ours := newBackoff(b, backoff.Options{Policy: policy, Clock: clk})
			return func(key string) { ours.Next(key) }, func() { ours.Remaining("other") }
		}, 1000)
	})
	b.Run("longest/impl=client-go", func(b *testing.B) {
		measure(b, func(clk *clocktest.Fake) (func(string), func()) {
			theirs := flowcontrol.NewFakeBackOff(policy.Initial, policy.Max, clk)
			return func(key string) { theirs.Next(key, clk.Now()) }, theirs.GC
		}, 1)
	})
}

// BenchmarkBackoffEviction times a new key in a Backoff that is full. The floor is told
// which key is the oldest, so it shows what a larger map costs in cache misses alone.
func BenchmarkBackoffEviction(b *testing.B) {
	for _, bound := range []int{10_000, 100_000} {
		keys := podKeys(2 * bound)
		b.Run(fmt.Sprintf("MaxKeys=%d/impl=nodekit", bound), func(b *testing.B) {
			full := newBackoff(b, backoff.Options{Policy: policy, MaxKeys: bound})
			for _, key := range keys[bound:] {
				full.Next(key)
			}
			for i := 0; b.Loop(); i++ {
				full.Next(keys[i%len(keys)])
			}
		})
		b.Run(fmt.Sprintf("MaxKeys=%d/impl=floor", bound), func(b *testing.B) {
			full, epoch := map[string]time.Duration{}, time.Now()
			for _, key := range keys[bound:] {
				full[key] = 0
			}
			for i := 0; b.Loop(); i++ {
				delete(full, keys[(i+bound)%len(keys)])
				full[keys[i%len(keys)]] = time.Since(epoch)
			}
		})
	}
}

func newBackoff(b *testing.B, opts backoff.Options) *backoff.Backoff[string] {
	b.Helper()
	keys, err := backoff.New[string](opts)
	testkit.Check(b, err)
	return keys
}

func podKeys(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("team-%d/web-7d9f8c6b5-%05x", i%50, i)
	}
	return keys
}
