//go:build linux

package ipmetrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/bench"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/ipmetrics"
)

func onStores(b *testing.B, run func(b *testing.B, dir string, addresses int)) {
	b.Helper()
	for _, addresses := range []int{110, 10_000} {
		b.Run(fmt.Sprintf("addresses=%d", addresses), func(b *testing.B) { run(b, newStore(b, addresses), addresses) })
	}
}

func newCollector(b *testing.B, dir string, opts ipmetrics.Options) *ipmetrics.Collector {
	b.Helper()
	opts.Ranges = []ipmetrics.Range{{Subnet: netip.MustParsePrefix("10.244.0.0/16")}}
	collector, err := ipmetrics.New(dir, opts)
	testkit.Check(b, err)
	return collector
}

func start(b *testing.B, run func(context.Context) error) (stop func()) {
	b.Helper()
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	return func() {
		cancel()
		testkit.Check(b, <-done)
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
			defer start(b, collector.Run)()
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
		b.Run("impl=netd-style", func(b *testing.B) {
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
				stop = start(b, collector.Run)
				testkit.Check(b, clock.BlockUntil(b.Context(), 1)) // the next scan is scheduled
				return int(collector.Snapshot().IPv4.Used), stop
			})
		})
		timePeer := func(b *testing.B, scan func(dir string) (tally, error)) {
			b.Helper()
			timeScans(b, addresses, func(begin func()) (used int, stop func()) {
				begin()
				_, stop = onEvents(b, dir, func(fsnotify.Event) {})
				t, err := scan(dir)
				testkit.Check(b, err)
				return t.ipv4, stop
			})
		}
		b.Run("impl=netd-style", func(b *testing.B) { timePeer(b, rescan) })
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

// startWithPods runs a Set with leak detection, on a node where a pod claims each address.
// One address has been reused, so that every metric is present.
func startWithPods(b *testing.B, dir string, addresses int) *ipmetrics.Set {
	b.Helper()
	client := fake.NewSimpleClientset()
	for pod := range addresses {
		testkit.Check(b, client.Tracker().Add(&corev1.Pod{
			Namespace: "default", Name: fmt.Sprint("pod-", pod),
			Spec:   corev1.PodSpec{NodeName: "node"},
			Status: corev1.PodStatus{PodIP: podAddress(pod)},
		}))
	}
	clock := clocktest.NewFake(time.Now())
	set, err := ipmetrics.NewSet(configure(b, dir), ipmetrics.Options{Clock: clock, Client: client.CoreV1(), NodeName: "node", DetectLeaks: true})
	testkit.Check(b, err)
	b.Cleanup(start(b, set.Run))
	await(set.HasSynced)
	for set.Snapshots()[0].IPv4.Reuse.Count == 0 {
		toggleAddress(b, set, dir)
	}
	clock.Step(time.Minute)
	await(func() bool { return set.Snapshots()[0].Rescans["periodic"] > 0 })
	return set
}

// configure returns a node with one network, whose folder is dir.
func configure(b *testing.B, dir string) ipmetrics.Host {
	b.Helper()
	host := ipmetrics.Host{Root: filepath.Dir(dir), ConfDir: "/net.d"}
	testkit.Check(b, os.CopyFS(host.Root, fstest.MapFS{"net.d/10-pods.conflist": {Data: []byte(`{"cniVersion": "1.0.0", "name": "pods", "plugins": [
		{"type": "ptp", "ipam": {"type": "host-local", "dataDir": "/", "ranges": [[{"subnet": "10.244.0.0/16"}]]}},
		{"type": "portmap", "capabilities": {"portMappings": true}}]}`)}}))
	return host
}

// toggleAddress allocates a spare address or releases it, and waits until the Set knows.
func toggleAddress(b *testing.B, set *ipmetrics.Set, dir string) {
	b.Helper()
	used, path := set.Snapshots()[0].IPv4.Used, filepath.Join(dir, "10.244.255.1")
	if os.Remove(path) != nil {
		testkit.Check(b, os.WriteFile(path, ownerText(1<<20), 0o600))
	}
	await(func() bool { return set.Snapshots()[0].IPv4.Used != used })
}

// BenchmarkIPScrape times promhttp's handler, with the text format and no compression.
// Nothing changes between the scrapes.
func BenchmarkIPScrape(b *testing.B) {
	onStores(b, func(b *testing.B, dir string, addresses int) {
		b.Helper()
		set := startWithPods(b, dir, addresses)
		run := func(name string, collectors ...prometheus.Collector) {
			b.Run(name, func(b *testing.B) {
				for scrape := scraper(b, collectors...); b.Loop(); {
					scrape()
				}
			})
		}
		run("names=nodekit/impl=nodekit", set)
		run("names=nodekit/impl=prometheus-only", newReplay(set))
		run("names=netd/impl=nodekit", set.Netd())
		run("names=netd/impl=netd-style", newNetdStyle())
		run("names=netd/impl=plain-metrics", plainMetrics()...)
		run("names=netd/impl=prometheus-only", newReplay(set.Netd()))
	})
}

// BenchmarkIPScrapeAfterAChange is BenchmarkIPScrape of netd's names, with an allocation or
// a release before each scrape. That is not timed.
func BenchmarkIPScrapeAfterAChange(b *testing.B) {
	dir := newStore(b, 110)
	set := startWithPods(b, dir, 110)
	run := func(name string, collector prometheus.Collector) {
		b.Run(name, func(b *testing.B) {
			var wall time.Duration
			for scrape := scraper(b, collector); b.Loop(); {
				toggleAddress(b, set, dir)
				began := time.Now()
				scrape()
				wall += time.Since(began)
			}
			b.ReportMetric(float64(wall)/float64(b.N), "wall-ns/op")
		})
	}
	run("impl=nodekit", set.Netd())
	run("impl=netd-style", newNetdStyle())
}

func scraper(b *testing.B, collectors ...prometheus.Collector) (scrape func()) {
	b.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors...)
	handler, request := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/", nil)
	return func() {
		response := httptest.ResponseRecorder{} // it has no Body, so it drops the text
		if handler.ServeHTTP(&response, request); response.Code != http.StatusOK {
			b.Fatalf("the status is %d", response.Code)
		}
	}
}

func BenchmarkIPSnapshot(b *testing.B) {
	onStores(b, func(b *testing.B, dir string, addresses int) {
		b.Helper()
		for set := startWithPods(b, dir, addresses); b.Loop(); {
			set.Snapshots()
		}
	})
}

// BenchmarkIPDiscover is most of what a Set does every two seconds on an idle node.
func BenchmarkIPDiscover(b *testing.B) {
	for host := configure(b, newStore(b, 0)); b.Loop(); {
		if networks, err := ipmetrics.Discover(host); len(networks) != 1 || err != nil {
			b.Fatalf("got %v and %v", networks, err)
		}
	}
}
