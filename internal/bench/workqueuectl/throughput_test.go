package workqueuectl_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/bench"
)

// A workload adds batches of distinct keys, and waits for each batch to be
// handled by a function that only counts. One operation is one key.
type workload struct {
	workers int
	metrics bool
	delay   time.Duration // adds are delayed by up to this, in no order
	retry   time.Duration // there are as many failures as keys, each retried after this
	cpuTime bool          // compare CPU time, since the delays are waited out
}

func BenchmarkControllerKeys(b *testing.B) { inBothShapes(b, workload{}) }

func BenchmarkControllerKeysWithMetrics(b *testing.B) {
	compare(b, workload{workers: 4, metrics: true}, stringKey, clientGo[string]())
}

// These delays are so short that there is little waiting to time. Most have
// passed before client-go looks at them, so it needs no timer for those.
func BenchmarkControllerDelayedAdds(b *testing.B) {
	inBothShapes(b, workload{delay: 10 * time.Microsecond})
}

// These delays are long enough to be waited for on both sides.
func BenchmarkControllerDelayedAddsCPU(b *testing.B) {
	compare(b, workload{workers: 4, delay: 5 * time.Millisecond, cpuTime: true}, stringKey, clientGo[string]())
}

func BenchmarkControllerRetries(b *testing.B) {
	compare(b, workload{workers: 4, retry: 10 * time.Microsecond}, stringKey, clientGo[string]())
}

func BenchmarkControllerWhole(b *testing.B) {
	compare(b, workload{workers: 4, metrics: true}, objectName, controllerRuntime[cache.ObjectName]())
}

// inBothShapes times the controller that is cheapest for client-go, with string keys
// and one worker, and a large one.
func inBothShapes(b *testing.B, w workload) {
	b.Helper()
	w.workers = 1
	b.Run("key=string", func(b *testing.B) { compare(b, w, stringKey, clientGo[string]()) })
	w.workers = 16
	b.Run("key=ObjectName", func(b *testing.B) { compare(b, w, objectName, clientGo[cache.ObjectName]()) })
}

func objectName(i int) cache.ObjectName {
	return cache.NewObjectName(fmt.Sprintf("team-%d", i%40), fmt.Sprintf("web-6d4cf56db6-%05d", i))
}

func stringKey(i int) string { return objectName(i).String() }

func makeKeys[K any](n int, key func(int) K) []K {
	keys := make([]K, n)
	for i := range keys {
		keys[i] = key(i)
	}
	return keys
}

func compare[K comparable](b *testing.B, w workload, key func(int) K, peer impl[K]) {
	b.Helper()
	for _, size := range []int{1_000, 50_000} {
		b.Run(fmt.Sprintf("batch=%d/workers=%d", size, w.workers), func(b *testing.B) {
			keys := makeKeys(size, key)
			bench.OnCPUs(b, func(b *testing.B, cpus int) {
				b.Helper()
				for _, side := range []impl[K]{nodekit[K](), peer} {
					bench.Impl(b, side.name, cpus, func(b *testing.B) {
						b.Helper()
						run(b, w, side, config{w.workers, w.metrics, w.retry}, keys)
					})
				}
			})
		})
	}
}

func run[K comparable](b *testing.B, w workload, side impl[K], c config, keys []K) {
	b.Helper()
	calls := newCountdown()
	queue := side.start(b, c, calls.handle)
	cpu := inBatches(b, len(keys), func(size int) {
		calls.expect(size, w.retry > 0)
		for i, key := range keys[:size] {
			if w.delay > 0 {
				queue.AddAfter(key, time.Duration(1+i*37%100)*(w.delay/100))
			} else {
				queue.Add(key)
			}
		}
		<-calls.done
	})
	if w.cpuTime {
		b.ReportMetric(float64(cpu)/float64(b.N), "cpu-ns/op")
	}
}

// inBatches times b.N operations, after one batch that brings the steady state.
func inBatches(b *testing.B, size int, batch func(size int)) (cpu time.Duration) {
	b.Helper()
	if b.N >= size { // the runs before only find b.N
		batch(size)
	}
	b.ReportAllocs()
	b.ResetTimer()
	before := bench.CPUTime(b)
	for left := b.N; left > 0; left -= size {
		batch(min(left, size))
	}
	defer b.StopTimer()
	return bench.CPUTime(b) - before
}

// A countdown is a handler that tells when a batch is done.
type countdown struct {
	left      atomic.Int64
	successes int64 // how many of the last calls succeed
	done      chan struct{}
}

var errFailed = errors.New("failed")

func newCountdown() *countdown { return &countdown{done: make(chan struct{}, 1)} }

func (c *countdown) expect(keys int, failFirst bool) {
	c.successes = int64(keys)
	if failFirst {
		keys *= 2
	}
	c.left.Store(int64(keys))
}

func (c *countdown) handle() error {
	successes := c.successes
	switch left := c.left.Add(-1); {
	case left >= successes:
		return errFailed
	case left == 0:
		c.done <- struct{}{}
	}
	return nil
}
