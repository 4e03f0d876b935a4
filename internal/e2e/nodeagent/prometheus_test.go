package nodeagent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/oom"
)

func deployFile(t *testing.T, name string) string {
	t.Helper()
	return filepath.Join(testbed.Root(t), "examples/nodeagent/deploy", name)
}

func TestAlertRulesPassTheirTests(t *testing.T) {
	promtool := testbed.Start(t, testbed.Component(t, "promtool"), "test", "rules", deployFile(t, "alerts_test.yaml"))
	if status := promtool.Wait(t); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func (d deployment) feedsTheDashboard(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	_, address := d.start(n, d.account)
	p := startPrometheus(t, address, serveKernelLogMetrics(t))
	for room := true; room; {
		room = n.startPod()
	}
	n.kill(0, 1, 2, 3, 4)
	awaitMetrics(t, address, `nodekit_ip_addresses_free{family="ipv4",network="pods"} 0`)
	n.release(5)
	n.startPod()

	queries := dashboardQueries(t)
	if len(queries) < 10 {
		t.Fatalf("found only %q", queries)
	}
	queries = append(queries, `ALERTS{alertname="OOMKillBurst"}`, `ALERTS{alertname="PodAddressesRunningOut"}`,
		`workqueue_longest_running_processor_seconds and on (instance, name) nodekit_workqueue_drops_total`)
	for _, query := range queries {
		testbed.Eventually(t, func() error { return p.hasValues(query) })
	}
	// The rules' own tests invent their series, so their names are checked here too.
	rules, err := os.ReadFile(deployFile(t, "alerts.yaml"))
	testbed.Check(t, err)
	for _, text := range append(dashboardQueries(t), string(rules)) {
		testbed.Eventually(t, func() error { return p.namesOurMetrics(text) })
	}

	for _, bad := range []string{`sum(nodekit_ip_healthy`, `up`, `nodekit_ip_healthy or nodekit_ip_helthy`, `nodekit_ip_addresses_used{family="v4"}`} {
		if errors.Join(p.hasValues(bad), p.namesOurMetrics(bad)) == nil {
			t.Errorf("%s would pass", bad)
		}
	}
}

// serveKernelLogMetrics serves the series that an agent has only with the kernel's log,
// which a test does not read.
func serveKernelLogMetrics(t *testing.T) (address string) {
	t.Helper()
	silence, _ := io.Pipe()
	registry := prometheus.NewRegistry()
	observer, err := oom.New(oom.Options{Kernel: kernelLog{silence}, Registerer: registry})
	testbed.Check(t, err)
	testbed.Go(t, func(ctx context.Context) error {
		return observer.Run(ctx, cluster.Client.CoreV1(), oom.Scope{Node: testbed.Name("no-pods")})
	})
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

type kernelLog struct{ io.ReadCloser }

func (kernelLog) Time(time.Duration) time.Time { return time.Now() }

type prometheusServer struct {
	*testing.T
	address string
}

// startPrometheus gives both targets the agent's label, so that they look like one.
func startPrometheus(t *testing.T, agent, kernelLogMetrics string) prometheusServer {
	t.Helper()
	dir, address := t.TempDir(), testbed.FreeAddress(t)
	config := filepath.Join(dir, "prometheus.yaml")
	testbed.Check(t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs:
  - {job_name: nodeagent, static_configs: [{targets: [%q], labels: {instance: agent}}]}
  - job_name: kernel-log
    static_configs: [{targets: [%q], labels: {instance: agent}}]
    metric_relabel_configs: [{action: keep, source_labels: [__name__], regex: nodekit_oom_kernel_.*}]
`, deployFile(t, "alerts.yaml"), agent, kernelLogMetrics), 0o600))
	testbed.Start(t, testbed.Component(t, "prometheus"), "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", address)
	return prometheusServer{t, address}
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	data, err := os.ReadFile(deployFile(t, "dashboard.json"))
	testbed.Check(t, err)
	var dashboard struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct{ Targets []struct{ Expr string } }
	}
	testbed.Check(t, json.Unmarshal(data, &dashboard))
	for _, variable := range dashboard.Templating.List {
		if args, ok := strings.CutPrefix(variable.Query, "label_values("); ok {
			metric, label, _ := strings.Cut(strings.TrimSuffix(args, ")"), ", ")
			queries = append(queries, fmt.Sprintf(`%s{%s!=""}`, metric, label))
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

// hasValues fails a query that is invalid, or that would draw nothing.
func (p prometheusServer) hasValues(query string) error {
	query = strings.NewReplacer("$instance", "agent", "$__rate_interval", "1m").Replace(query)
	body, err := testbed.Get(p, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query))
	if err == nil && (!strings.Contains(body, `"value":[`) || strings.Contains(body, "NaN")) {
		return fmt.Errorf("%s gave %s", query, body)
	}
	return err
}

var ourMetric = regexp.MustCompile(`\b(nodekit[_:]|workqueue_|process_)[\w:]+`)

// namesOurMetrics fails a text that names no metric of ours, or one that does not exist.
func (p prometheusServer) namesOurMetrics(text string) error {
	names := ourMetric.FindAllString(text, -1)
	if len(names) == 0 {
		return fmt.Errorf("%s names no metric of ours", text)
	}
	var errs []error
	for _, name := range names {
		errs = append(errs, p.hasValues(name))
	}
	return errors.Join(errs...)
}
