//go:build linux

package ipmetrics_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/bench"
	"github.com/nodekit/nodekit/ipmetrics"
)

func onStores(b *testing.B, run func(b *testing.B, dir string, addresses int)) {
	b.Helper()
	for _, addresses := range []int{110, 1000, 10_000} {
		b.Run(fmt.Sprintf("addresses=%d", addresses), func(b *testing.B) { run(b, newStore(b, addresses), addresses) })
	}
}

func newCollector(b *testing.B, dir string, opts ipmetrics.Options) *ipmetrics.Collector {
	b.Helper()
	opts.Ranges = []ipmetrics.Range{{Subnet: netip.MustParsePrefix("10.244.0.0/16")}}
	collector, err := ipmetrics.New(dir, opts)
	check(b, err)
	return collector
}

func start(b *testing.B, collector *ipmetrics.Collector) (stop func()) {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error)
	go func() { done <- collector.Run(ctx) }()
	return func() {
		cancel()
		check(b, <-done)
	}
}

func await(ready func() bool) {
	for !ready() {
		time.Sleep(time.Millisecond)
	}
}

// BenchmarkIPAllocateAndRelease gives the CPU time of the process that watches.
func BenchmarkIPAllocateAndRelease(b *testing.B) {
	onStores(b, func(b *testing.B, dir string, _ int) {
		b.Helper()
		b.Run("impl=nodekit", func(b *testing.B) {
			collector := newCollector(b, dir, ipmetrics.Options{})
			defer start(b, collector)()
			await(func() bool { return collector.Snapshot().Synced })
			churn(b, dir, func() uint64 { return collector.Snapshot().IPv4.Releases })
		})
		b.Run("impl=fsnotify-and-one-read", func(b *testing.B) {
			releases, stop := onEvents(b, dir, func(event fsnotify.Event) {
				if event.Has(fsnotify.Write) && !strings.HasSuffix(event.Name, "last_reserved_ip.0") {
					_, _ = os.ReadFile(event.Name) // it may be released already
				}
			})
			defer stop()
			churn(b, dir, releases)
		})
		b.Run("impl=rescan", func(b *testing.B) {
			releases, stop := onEvents(b, dir, func(fsnotify.Event) {
				if _, err := rescan(dir); err != nil {
					b.Error(err)
				}
			})
			defer stop()
			churn(b, dir, releases)
		})
	})
}

func churn(b *testing.B, dir string, releases func() uint64) {
	b.Helper()
	plugin := startPlugin(b, dir)
	runtime.GC()
	b.ResetTimer()
	before := bench.CPUTime(b)
	plugin(b.N)
	after := bench.CPUTime(b)
	for ; releases() < uint64(b.N); after = bench.CPUTime(b) {
		time.Sleep(5 * time.Millisecond)
	}
	b.StopTimer()
	b.ReportMetric(float64(after-before)/float64(b.N), "cpu-ns/op")
}

func BenchmarkIPNew(b *testing.B) {
	onStores(b, func(b *testing.B, dir string, _ int) {
		b.Helper()
		for b.Loop() {
			newCollector(b, dir, ipmetrics.Options{})
		}
	})
}

// BenchmarkIPFirstScan times a watch and a scan, up to the first figures. It leaves
// out the end of the watch, for which the kernel waits some milliseconds.
func BenchmarkIPFirstScan(b *testing.B) {
	onStores(b, func(b *testing.B, dir string, addresses int) {
		b.Helper()
		b.Run("impl=nodekit", func(b *testing.B) {
			timeScans(b, addresses, func(begin func()) (used int, stop func()) {
				clock := clocktest.NewFake(time.Now())
				collector := newCollector(b, dir, ipmetrics.Options{Clock: clock})
				begin()
				stop = start(b, collector)
				check(b, clock.BlockUntil(b.Context(), 1)) // the next scan is scheduled
				return int(collector.Snapshot().IPv4.Used), stop
			})
		})
		timePeer := func(b *testing.B, scan func(dir string) (tally, error)) {
			b.Helper()
			timeScans(b, addresses, func(begin func()) (used int, stop func()) {
				begin()
				_, stop = onEvents(b, dir, func(fsnotify.Event) {})
				t, err := scan(dir)
				check(b, err)
				return t.ipv4, stop
			})
		}
		b.Run("impl=rescan", func(b *testing.B) { timePeer(b, rescan) })
		b.Run("impl=system-calls-only", func(b *testing.B) { timePeer(b, touchEachFile) })
	})
}

// timeScans gives the CPU and elapsed time from scan's call of begin until it returns.
func timeScans(b *testing.B, addresses int, scan func(begin func()) (used int, stop func())) {
	b.Helper()
	var cpu, wall time.Duration
	for b.Loop() {
		var began time.Time
		var cpuBefore time.Duration
		used, stop := scan(func() { began, cpuBefore = time.Now(), bench.CPUTime(b) })
		cpu, wall = cpu+bench.CPUTime(b)-cpuBefore, wall+time.Since(began)
		stop()
		if used != addresses {
			b.Fatalf("found %d of %d addresses", used, addresses)
		}
	}
	b.ReportMetric(float64(cpu)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(wall)/float64(b.N), "wall-ns/op")
}

// startWithPods runs a collector with leak detection, on a node where a pod claims each address.
func startWithPods(b *testing.B, dir string, addresses int) *ipmetrics.Collector {
	b.Helper()
	client := fake.NewClientset()
	for pod := range addresses {
		check(b, client.Tracker().Add(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("pod-", pod)},
			Spec:       corev1.PodSpec{NodeName: "node"},
			Status:     corev1.PodStatus{PodIP: podAddress(pod)},
		}))
	}
	clock := clocktest.NewFake(time.Now())
	collector := newCollector(b, dir, ipmetrics.Options{Clock: clock, Client: client.CoreV1(), NodeName: "node", DetectLeaks: true})
	b.Cleanup(start(b, collector))
	await(func() bool { _, known := collector.Snapshot().IPv4.Leaked(); return known })
	clock.Step(5 * time.Minute) // until then no address is checked
	await(func() bool { return collector.Snapshot().Rescans["periodic"] > 0 })
	return collector
}

func BenchmarkIPScrape(b *testing.B) {
	onStores(b, func(b *testing.B, dir string, addresses int) {
		b.Helper()
		collector := startWithPods(b, dir, addresses)
		b.Run("names=nodekit/impl=nodekit", func(b *testing.B) { gather(b, collector) })
		b.Run("names=nodekit/impl=rescan", func(b *testing.B) { gather(b, newRescanOnScrape(dir)) })
		b.Run("names=netd/impl=nodekit", func(b *testing.B) { gather(b, collector.Netd()) })
		b.Run("names=netd/impl=rescan", func(b *testing.B) { gather(b, newRescanOnScrape(dir)) })
	})
}

func gather(b *testing.B, collector prometheus.Collector) {
	b.Helper()
	registry := prometheus.NewRegistry()
	check(b, registry.Register(collector))
	for b.Loop() {
		_, err := registry.Gather()
		check(b, err)
	}
}

func BenchmarkIPSnapshot(b *testing.B) {
	onStores(b, func(b *testing.B, dir string, addresses int) {
		b.Helper()
		collector := startWithPods(b, dir, addresses)
		for b.Loop() {
			collector.Snapshot()
		}
	})
}

func BenchmarkIPNetworks(b *testing.B) {
	for _, networks := range []int{3, 30} {
		b.Run(fmt.Sprintf("networks=%d", networks), func(b *testing.B) {
			dataDir := b.TempDir()
			for i := range networks {
				check(b, os.Mkdir(filepath.Join(dataDir, fmt.Sprint("network-", i)), 0o755))
			}
			for b.Loop() {
				_, err := ipmetrics.Networks(dataDir)
				check(b, err)
			}
		})
	}
}
