package nodeagent_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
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
	prometheus := startPrometheus(t, address)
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
	// The rule tests invent their series, so these check the names against the agent's.
	queries = append(queries, `ALERTS{alertname="OOMKillBurst"}`, `ALERTS{alertname="PodAddressesRunningOut"}`,
		`workqueue_longest_running_processor_seconds and on (instance, name) nodekit_workqueue_drops_total`)
	variables := strings.NewReplacer("$instance", address, "$__rate_interval", "1m")
	for _, query := range queries {
		testbed.Eventually(t, func() error { return hasValues(t, prometheus, variables.Replace(query)) })
	}
}

func startPrometheus(t *testing.T, target string) (address string) {
	t.Helper()
	dir, address := t.TempDir(), testbed.FreeAddress(t)
	config := filepath.Join(dir, "prometheus.yaml")
	testbed.Check(t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [%q]
scrape_configs: [{job_name: nodeagent, static_configs: [{targets: [%q]}]}]
`, deployFile(t, "alerts.yaml"), target), 0o600))
	testbed.Start(t, testbed.Component(t, "prometheus"), "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", address)
	return address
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

func hasValues(t *testing.T, prometheus, query string) error {
	t.Helper()
	body, err := testbed.Get(t, "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(query))
	if err == nil && (!strings.Contains(body, `"value":[`) || strings.Contains(body, "NaN")) {
		return fmt.Errorf("%s gave %s", query, body)
	}
	return err
}
