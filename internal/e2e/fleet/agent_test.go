package fleet_test

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// An agent is the built examples/nodeagent, behind a proxy that counts its requests.
type agent struct {
	url   string
	proxy *testbed.Proxy
}

func startAgent(t *testing.T, node, ipamDir string) agent {
	t.Helper()
	binary, address := testbed.Build(t, "nodeagent"), testbed.FreeAddress(t)
	a := agent{"http://" + address, testbed.NewProxy(t, cluster.Config)}
	testbed.Start(t, binary, "-node", node, "-ipam-dir", ipamDir, "-listen", address, "-kubeconfig", testbed.Kubeconfig(t, a.proxy.Config))
	testbed.Eventually(t, func() error {
		_, err := testbed.Get(t, a.url+"/readyz")
		return err
	})
	time.Sleep(2 * time.Second) // it states its conditions twice a second
	return a
}

// measure takes the figures from the agent's own metrics, before and after -idle.
func (a agent) measure(t *testing.T) {
	t.Helper()
	atStart, before := len(a.proxy.Requests()), a.scrape(t)
	time.Sleep(*idle)
	requests, after := a.proxy.Requests(), a.scrape(t)

	const cpu, resident = "process_cpu_seconds_total", "process_resident_memory_bytes"
	t.Logf("nodeagent: resident %.1f MiB at the start and %.1f MiB at the end, %.0f goroutines, CPU %v a minute",
		before(resident)/(1<<20), after(resident)/(1<<20), after("go_goroutines"),
		perMinute(time.Duration((after(cpu)-before(cpu))*float64(time.Second))).Round(time.Millisecond))
	t.Logf("nodeagent: requests at the start %v, while idle %v", countByKind(requests[:atStart]), countByKind(requests[atStart:]))
	if after(resident) > 100<<20 {
		t.Error("want at most 100 MiB resident")
	}
	// A heartbeat comes after four minutes at the soonest, and four watches end after five.
	if got, most := len(requests)-atStart, 5*int((*idle+time.Minute)/(4*time.Minute)); got > most+lateStarters {
		t.Errorf("%d requests while idle, want at most %d", got, most+lateStarters)
	}
}

// lateStarters allows for the first writes, which a busy machine can hold up.
const lateStarters = 2

func (a agent) scrape(t *testing.T) (value func(metric string) float64) {
	t.Helper()
	text, err := testbed.Get(t, a.url+"/metrics")
	testbed.Check(t, err)
	return func(metric string) float64 {
		match := regexp.MustCompile(`(?m)^` + metric + ` (.+)$`).FindStringSubmatch(text)
		if match == nil {
			t.Fatalf("the agent has no metric %s", metric)
		}
		value, err := strconv.ParseFloat(match[1], 64)
		testbed.Check(t, err)
		return value
	}
}

func countByKind(requests []testbed.Request) map[string]int {
	counts := map[string]int{}
	for _, r := range requests {
		counts[fmt.Sprint(verbOf(&http.Request{Method: r.Method, URL: r.URL}), " ", path.Base(r.URL.Path))]++
	}
	return counts
}
