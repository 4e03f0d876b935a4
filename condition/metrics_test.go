package condition_test

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/nodekit/nodekit/condition"
)

func TestMetricsMatchTheirGoldenTextAndPassTheLinter(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.run()
		r.set(network, no)
		r.remove(network)
		r.put(condition.Condition{Type: disk, Status: yes, Reason: "\"\n\xff"})
		r.server.erase(disk)
		pass(time.Minute)
		r.server.inject(failWith(errInternal))
		r.set(disk, no)
		r.check(testutil.GatherAndCompare(r.registry, strings.NewReader(`
# HELP nodekit_condition_in_sync 0 while requests fail, the Node is missing or another writer fights over a condition; else 1.
# TYPE nodekit_condition_in_sync gauge
nodekit_condition_in_sync{node="node-1"} 0
# HELP nodekit_condition_last_success_timestamp_seconds When the last write succeeded; 0 before the first.
# TYPE nodekit_condition_last_success_timestamp_seconds gauge
nodekit_condition_last_success_timestamp_seconds{node="node-1"} 946684800
# HELP nodekit_condition_repairs_total Conditions put back after someone else changed or removed them.
# TYPE nodekit_condition_repairs_total counter
nodekit_condition_repairs_total{node="node-1"} 1
# HELP nodekit_condition_status 1 for the status that a condition has, and 0 for the other two.
# TYPE nodekit_condition_status gauge
nodekit_condition_status{node="node-1",status="False",type="DiskFailing"} 1
nodekit_condition_status{node="node-1",status="True",type="DiskFailing"} 0
nodekit_condition_status{node="node-1",status="Unknown",type="DiskFailing"} 0
# HELP nodekit_condition_watching 1 while the Node is watched, so that repairs are prompt; else 0.
# TYPE nodekit_condition_watching gauge
nodekit_condition_watching{node="node-1"} 1
# HELP nodekit_condition_writes_total Attempts to write the conditions to the Node, by result.
# TYPE nodekit_condition_writes_total counter
nodekit_condition_writes_total{node="node-1",result="error"} 1
nodekit_condition_writes_total{node="node-1",result="success"} 4
`)))
		problems, err := testutil.GatherAndLint(r.registry)
		if err != nil || len(problems) > 0 {
			r.t.Errorf("lint: %v, %v", problems, err)
		}
	})
}

func TestAnIdleManagerWithoutAHeartbeatStaysInSync(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.run()
		equal(r.t, "last success before any", r.metric("last_success_timestamp_seconds"), 0)
		r.set(disk, no)
		pass(24 * time.Hour)
		equal(r.t, "in_sync", r.metric("in_sync"), 1)
	})
}

func TestManagersShareARegistryAndANewOneTakesOverItsNode(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for i, node := range []string{"a", "b", "a"} {
		m, err := condition.New(&server{}, node, condition.Options{Registerer: registry})
		if err != nil {
			t.Fatal(err)
		}
		if i < 2 {
			equal(t, "Set", m.Set(condition.Condition{Type: disk, Status: no}), nil)
		}
	}
	for name, want := range map[string]int{"nodekit_condition_in_sync": 2, "nodekit_condition_status": 3} {
		got, err := testutil.GatherAndCount(registry, name)
		equal(t, "error", err, nil)
		equal(t, name, got, want)
	}
}
