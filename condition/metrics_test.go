package condition_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestMetricsMatchTheirGoldenTextAndPassTheLinter(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.run()
		r.set(network, no)
		r.remove(network)
		r.put(condition.Condition{Type: disk, Status: yes, Reason: "\"\n\xff"})
		r.server.erase(disk)
		synctest.Sleep(time.Minute)
		r.server.inject(failWith(errInternal))
		r.set(disk, no)
		r.check(testutil.GatherAndCompare(r.registry, strings.NewReader(`
# HELP nodekit_condition_callback_panics_total Calls of OnTransition that did not return.
# TYPE nodekit_condition_callback_panics_total counter
nodekit_condition_callback_panics_total{node="node-1"} 0
# HELP nodekit_condition_in_sync 1 while the manager runs and keeps the Node in step; else 0.
# TYPE nodekit_condition_in_sync gauge
nodekit_condition_in_sync{node="node-1"} 0
# HELP nodekit_condition_last_success_timestamp_seconds When the last write succeeded; 0 before the first.
# TYPE nodekit_condition_last_success_timestamp_seconds gauge
nodekit_condition_last_success_timestamp_seconds{node="node-1"} 946684800
# HELP nodekit_condition_repairs_total Conditions put back, or removed again, after someone else changed them.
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
		synctest.Sleep(24 * time.Hour)
		equal(r.t, "in_sync", r.metric("in_sync"), 1)
	})
}

func TestManagersShareARegistryAndANewOneTakesOverOnlyFromOneThatHasStopped(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		start := func(node string) (*condition.Manager, error) {
			return condition.New(&server{clock: r.server.clock}, node, condition.Options{Registerer: r.registry})
		}
		r.run()
		r.set(disk, no)
		_, err := start("node-2")
		r.check(err)
		_, err = start(nodeName)
		testkit.ErrorContains(r.t, err, "still running")
		equal(r.t, "managers", testutil.CollectAndCount(r.registry, "nodekit_condition_in_sync"), 2)
		equal(r.t, "statuses", testutil.CollectAndCount(r.registry, "nodekit_condition_status"), 3)
		equal(r.t, "writes", r.metric("writes_total"), 1)

		r.check(r.stop())
		_, err = start(nodeName)
		r.check(err)
		equal(r.t, "managers", testutil.CollectAndCount(r.registry, "nodekit_condition_in_sync"), 2)
		equal(r.t, "writes of the new one", r.metric("writes_total"), 0)
	})
}

func TestOutsideRunErrSaysSoAndTheOnlyGaugeIsInSync(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		wantNotRunning := func(text string) {
			r.t.Helper()
			testkit.ErrorContains(r.t, r.Err(), text)
			equal(r.t, "in_sync", r.metric("in_sync"), 0)
			equal(r.t, "other gauges", testutil.CollectAndCount(r.registry,
				"nodekit_condition_status", "nodekit_condition_watching", "nodekit_condition_last_success_timestamp_seconds"), 0)
		}
		r.set(disk, no)
		wantNotRunning("not started")
		equal(r.t, "synced before Run", r.HasSynced(), false)

		r.run()
		r.check(r.Err())
		equal(r.t, "in_sync", r.metric("in_sync"), 1)

		r.check(r.stop())
		wantNotRunning("stopped")
		equal(r.t, "Err", r.Err(), condition.ErrStopped)
		equal(r.t, "synced after Run", r.HasSynced(), true)
		equal(r.t, "writes", r.metric("writes_total"), 1)
	})
}
