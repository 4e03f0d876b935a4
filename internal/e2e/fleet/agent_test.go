package fleet_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"regexp"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// An agent is the built examples/nodeagent, behind a proxy that counts its requests.
type agent struct {
	url   string
	proxy *testbed.Proxy
	pid   int
}

// startAgent runs the agent on a node whose files are under root.
func startAgent(t *testing.T, proxy *testbed.Proxy, node, root string) agent {
	t.Helper()
	binary, address := testbed.Build(t, "nodeagent"), testbed.FreeAddress(t)
	a := agent{url: "http://" + address, proxy: proxy}
	a.pid = testbed.Start(t, binary, "-node", node, "-host-root", root, "-listen", address, "-kubeconfig", testbed.Kubeconfig(t, a.proxy.Config)).PID()
	testbed.Eventually(t, func() error { return a.ready(t) })
	time.Sleep(3 * time.Second) // it states its conditions once a second
	return a
}

func (a agent) ready(t *testing.T) error {
	t.Helper()
	_, err := testbed.Get(t, a.url+"/readyz")
	return err
}

// measureAtRest takes the figures from the agent's own metrics, before and after -idle.
func (a agent) measureAtRest(t *testing.T) {
	t.Helper()
	atStart, before := len(a.proxy.Requests()), a.scrape(t)
	time.Sleep(*idle)
	requests, after := a.proxy.Requests(), a.scrape(t)

	const cpu, resident = "process_cpu_seconds_total", "process_resident_memory_bytes"
	t.Logf("nodeagent: resident %.1f MiB at the start and %.1f MiB at the end, %.0f goroutines, CPU %v a minute",
		before(resident)/(1<<20), after(resident)/(1<<20), after("go_goroutines"),
		perMinute(time.Duration((after(cpu)-before(cpu))*float64(time.Second))).Round(time.Millisecond))
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", a.pid))
	testbed.Check(t, err)
	t.Logf("nodeagent: of that, %s", bytes.Fields(bytes.Join(regexp.MustCompile(`Rss(Anon|File):.*\n`).FindAll(status, -1), nil)))
	t.Logf("nodeagent: requests at the start %v, while idle %v", countByKind(requests[:atStart]), countByKind(requests[atStart:]))
	if after(resident) > 100<<20 {
		t.Error("want at most 100 MiB resident")
	}
	if started := countByKind(requests[:atStart]); started["stream nodes"] != 1 || started["stream pods"] != 1 || started["watch nodes"]+started["watch pods"] > 0 {
		t.Error("want one watch of the Node and one of the pods")
	}
	// A heartbeat comes after four minutes at the soonest, and two watches are checked and
	// renewed after five. A server with no other writes sends no bookmarks, so each is probed too.
	if got, most := len(requests)-atStart, 5*int((*idle+time.Minute)/(4*time.Minute))+2*int(*idle/(90*time.Second)); got > most+lateStarters {
		t.Errorf("%d requests while idle, want at most %d", got, most+lateStarters)
	}
}

// lateStarters allows for the first writes, which a busy machine can hold up.
const lateStarters = 2

// measureReturn counts the requests after an outage that has expired every watch.
func (a agent) measureReturn(t *testing.T) {
	t.Helper()
	accept := a.proxy.Refuse(t)
	marker, err := cluster.Client.CoreV1().Namespaces().Create(t.Context(),
		&corev1.Namespace{Name: testbed.Name("marker")}, metav1.CreateOptions{})
	testbed.Check(t, err)
	a.proxy.Inject(expireBefore(marker.ResourceVersion))
	before := len(a.proxy.Requests())
	accept()

	// Each watch checks the version, resumes, expires, and streams a new list.
	want := map[string]int{"list nodes": 1, "watch nodes": 1, "stream nodes": 1, "list pods": 1, "watch pods": 1, "stream pods": 1}
	testbed.Eventually(t, func() error {
		got := countByKind(a.proxy.Requests()[before:])
		delete(got, "patch status") // a heartbeat may fall here
		if !maps.Equal(got, want) {
			return fmt.Errorf("requests after an outage: got %v, want %v", got, want)
		}
		return nil
	})
	t.Logf("nodeagent: requests after an outage %v", countByKind(a.proxy.Requests()[before:]))
}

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
