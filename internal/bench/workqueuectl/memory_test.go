package workqueuectl_test

import (
	"runtime"
	"testing"
	"time"
)

// The heap that a controller still holds, one garbage collection after it has
// handled a backlog of a million keys.
func BenchmarkControllerMemoryAfterMillionKeys(b *testing.B) {
	for _, side := range []impl[string]{nodekit[string](), clientGo[string](), controllerRuntime[string]()} {
		b.Run("impl="+side.name, func(b *testing.B) {
			keys := makeKeys(1_000_000, stringKey)
			calls := newCountdown()
			var gate chan struct{}
			before := liveHeap()
			queue := side.start(b, config{workers: 4, metrics: true}, func() error {
				<-gate
				return calls.handle()
			})
			for b.Loop() {
				gate = make(chan struct{})
				calls.expect(len(keys), false)
				for _, key := range keys {
					queue.Add(key)
				}
				close(gate)
				<-calls.done
			}
			time.Sleep(10 * time.Millisecond) // for the workers to give back their last keys
			b.ReportMetric((liveHeap()-before)/1e6, "MB")
			runtime.KeepAlive(keys)
		})
	}
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
