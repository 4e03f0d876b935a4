package ipmetrics

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/testkit"
)

func scrape(t *testing.T, collectors ...prometheus.Collector) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	equal(t, "status", response.Code, http.StatusOK)
	return response.Body.String()
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %s in:\n%s", line, text)
		}
	}
}

// busyNode gives every series a value, and most of them one of their own.
func busyNode(f *fixture) {
	f.allocate("a", "10.0.0.2", "fd00::2")
	f.allocate("b", "10.0.0.3", "fd00::3")
	f.allocate("greedy", "10.0.0.4", "10.0.0.5", "10.0.0.6", "10.0.0.7")
	f.write("10.0.0.8", "")
	f.write("fd00::9", "\xff")
	f.allocate("half", "10.0.0.9")
	f.allocate("other half", "10.0.0.10")
	f.poll(newAPI(newNode("10.0.0.0/24", "fd00::/64"),
		newPod("a", corev1.PodRunning, "10.0.0.2", "fd00::2"),
		newPod("b", corev1.PodRunning, "10.0.0.3", "fd00::3"),
		newPod("stale", corev1.PodRunning, "10.0.0.99")).options())
	for _, interval := range []time.Duration{12 * time.Second, 100 * time.Second} {
		f.remove("10.0.0.3", "fd00::3")
		f.after(interval)
		f.allocate("b", "10.0.0.3")
		f.after(3 * time.Second)
		f.allocate("b", "fd00::3")
		f.after(time.Second)
	}
	f.after(leakTime)
}

func TestMetricsMatchTheGoldenTextAndPassPromlint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		busyNode(f)
		for name, collector := range map[string]prometheus.Collector{"metrics.txt": f.Collector, "netd.txt": f.Netd()} {
			golden, err := os.ReadFile(filepath.Join("testdata", name))
			testkit.Check(t, err)
			testkit.Check(t, testutil.CollectAndCompare(collector, bytes.NewReader(golden)))
		}
		problems, err := testutil.CollectAndLint(f.Collector)
		testkit.Check(t, err)
		equal(t, "promlint's problems", problems, nil)
	})
}

func TestWhatIsUnknownIsAbsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.create(Options{Poll: time.Second})
		text := scrape(t, f.Collector, f.Netd())
		wantLines(t, text, `nodekit_ip_healthy{network="pods"} 0`)
		equal(t, "before the first scan", regexp.MustCompile(`family|_count`).FindAllString(text, -1), nil)

		f.run()
		f.after(time.Minute)
		text = scrape(t, f.Collector, f.Netd())
		wantLines(t, text, `nodekit_ip_addresses_used{family="ipv4",network="pods"} 0`, "ip_reuse_time_duration_milliseconds_count 0")
		unknown := regexp.MustCompile(`NaN|_(capacity|free|unclaimed|leaked|unrecorded|min|minimum|average|assigned)`)
		equal(t, "with no ranges, pods or reuse", unknown.FindAllString(text, -1), nil)
	})
}

func TestNetdCountsSubnetsItsOwnWay(t *testing.T) {
	for want, ranges := range map[[2]string][]Range{
		{"254", "0"}:                    {partOf24("", "10.0.0.9", ""), partOf24("10.0.0.99", "", "")},
		{"126", "255"}:                  subnets("10.0.0.0/25", "fd00::/120"),
		{"0", "1.8446744073709552e+19"}: subnets("fd00::/48"),
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.poll(Options{Ranges: ranges})
			wantLines(t, scrape(t, f.Netd()), "ipv4_assigned_count "+want[0], "ipv6_assigned_count "+want[1])
		})
	}
}

func TestNetdAddsUpBothFamiliesAndServesOneNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2", "10.0.0.3", "fd00::2", "fd00::3")
		f.poll(Options{})
		f.after(settleTime)
		wantLines(t, scrape(t, f.Netd()), "duplicate_ip_count 2")

		registry := prometheus.NewRegistry()
		testkit.Check(t, registry.Register(f.Netd()))
		testkit.ErrorContains(t, registry.Register(f.Netd()), "duplicate")
	})
}

func TestNetworksShareARegistryAndTheirNamesStayText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plain := newFixture(t)
		hostile := &fixture{t: t, dir: plain.path("../a\"} 1\n\x1b[2J%s\\\xff")}
		plain.allocate("\"\x1b[2J%s", "10.0.0.2")
		plain.poll(Options{})
		hostile.poll(Options{})
		text := scrape(t, plain.Collector, hostile.Collector)
		wantLines(t, text,
			`nodekit_ip_addresses_used{family="ipv4",network="pods"} 1`,
			`nodekit_ip_addresses_used{family="ipv4",network="a\"} 1\n`+"\x1b"+`[2J%s\\`+"\ufffd"+`"} 0`)
	})
}

func TestAScrapeDoesNotReadTheFolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2")
		f.poll(Options{})
		before := scrape(t, f.Collector, f.Netd())
		testkit.Check(t, os.RemoveAll(f.dir))
		equal(t, "the scrape", scrape(t, f.Collector, f.Netd()), before)
	})
}

func TestANewCollectorCanTakeOverTheRegistry(t *testing.T) {
	f, registry := newFixture(t), prometheus.NewRegistry()
	for range 2 {
		f.watch(Options{Ranges: subnets("10.0.0.0/24")})
		testkit.Check(t, registry.Register(f.Collector))
		wantKnown(t, "capacity", f.Snapshot().IPv4.Capacity, 253)
		f.stop()
		equal(t, "unregistered", registry.Unregister(f.Collector), true)
	}
}
