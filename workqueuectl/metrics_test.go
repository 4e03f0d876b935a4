package workqueuectl_test

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

func TestMetricsMatchTheGoldenTextAndPassLint(t *testing.T) {
	golden, err := os.ReadFile("testdata/metrics.txt")
	if err != nil {
		t.Fatal(err)
	}
	onEveryClock(t, func(r *rig) {
		registry := prometheus.NewPedanticRegistry()
		r.build(options{Workers: 2, Registerer: registry, Retry: backoff.Policy{Initial: time.Hour}}, func(ctx context.Context, k key) (result, error) {
			switch k.Name {
			case "success":
				return result{}, nil
			case "requeue":
				return result{RequeueAfter: time.Hour}, nil
			case "error":
				return result{}, errBoom
			case "permanent":
				return result{}, backoff.Permanent(errBoom)
			case "panic":
				panic("boom")
			}
			return untilCancelled(ctx, k)
		})
		for _, name := range []string{"success", "success", "requeue", "error", "permanent", "panic", "stuck"} {
			r.Add(named(name))
		}
		r.step(2 * time.Second)
		r.start()
		r.step(20 * time.Second)
		r.Add(named("also stuck"))
		r.Add(named("queued"))
		r.step(5 * time.Second)

		r.check(testutil.GatherAndCompare(registry, strings.NewReader(string(golden))))
		if problems, err := testutil.GatherAndLint(registry); err != nil || len(problems) > 0 {
			r.Errorf("lint: %v, %v", problems, err)
		}

		r.stop()
		text, err := testutil.CollectAndFormat(registry, expfmt.TypeTextPlain, "workqueue_work_duration_seconds",
			"nodekit_workqueue_results_total")
		r.check(err)
		wantText(r.T, string(text), `outcome="interrupted"} 2`,
			`le="1"} 5`, `le="10"} 6`, `le="100"} 7`, `_sum{name="test"} 30`)
	})
}

func TestABucketIncludesItsBoundAndTheLastHasNone(t *testing.T) {
	inBubble(t, func(r *rig) {
		registry, g := prometheus.NewPedanticRegistry(), make(gate)
		r.launch(options{Registerer: registry}, g.handle)
		for _, took := range []time.Duration{time.Second, 3 * time.Hour} {
			r.Add(a)
			r.step(took)
			g <- nil
		}
		synctest.Wait()
		text, err := testutil.CollectAndFormat(registry, expfmt.TypeTextPlain, "workqueue_work_duration_seconds")
		r.check(err)
		wantText(r.T, string(text), `le="0.1"} 0`, `le="1"} 1`, `le="1000"} 1`, `le="+Inf"} 2`)
	})
}

func TestControllersShareARegistryAndASuccessorTakesOverItsName(t *testing.T) {
	inBubble(t, func(r *rig) {
		registry := prometheus.NewPedanticRegistry()
		for depth, name := range []string{"first", "\"%s\n\x1b", "first"} {
			c, err := workqueuectl.New(name, untilCancelled, options{Registerer: registry})
			r.check(err)
			for i := range 1 + depth {
				c.Add(named(strings.Repeat("a", i)))
			}
			stop := testkit.Start(quiet(r.Context()), r, c.Run)
			synctest.Wait()
			if depth == 0 {
				r.check(stop())
			}
		}
		want := `# HELP workqueue_depth Keys that are ready and wait for a worker.
# TYPE workqueue_depth gauge
workqueue_depth{name="first"} 2
workqueue_depth{name="\"%s\n` + "\x1b" + `"} 1
`
		r.check(testutil.GatherAndCompare(registry, strings.NewReader(want), "workqueue_depth"))
	})
}

func TestANewControllerCannotTakeTheMetricsOfOneThatRuns(t *testing.T) {
	inBubble(t, func(r *rig) {
		registry := prometheus.NewPedanticRegistry()
		r.launch(options{Registerer: registry}, succeed)
		_, err := workqueuectl.New("test", succeed, options{Registerer: registry})
		testkit.ErrorContains(t, err, `"test"`, "still running")
		if strings.Contains(err.Error(), "WrapRegistererWithPrefix") {
			t.Errorf("%v gives the advice for another fault", err)
		}
		r.Add(a)
		r.wantCalls("a")
		r.wantMetric(registry, "workqueue_adds_total", 1)
	})
}

func TestOutsideRunTheOnlyGaugeSaysNotHealthy(t *testing.T) {
	inBubble(t, func(r *rig) {
		registry := prometheus.NewPedanticRegistry()
		check := func() {
			r.Helper()
			r.wantMetric(registry, "nodekit_workqueue_healthy", 0)
			r.wantMetric(registry, "nodekit_workqueue_drops_total", 0)
			gauges := slices.DeleteFunc(slices.Collect(maps.Keys(testkit.Metrics(r, registry))), func(series string) bool {
				return strings.Contains(series, "_total{") || strings.Contains(series, "_duration_")
			})
			if len(gauges) != 1 {
				r.Errorf("the gauges are %q", gauges)
			}
		}
		r.build(options{Registerer: registry}, untilCancelled)
		r.Add(a)
		check()
		r.start()
		r.wantMetric(registry, "nodekit_workqueue_healthy", 1)
		r.stop()
		check()
	})
}

func TestANameClashInTheRegistrySaysHowToAvoidIt(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "workqueue_depth"}, []string{"name", "controller"}))
	_, err := workqueuectl.New("test", succeed, options{Registerer: registry})
	testkit.ErrorContains(t, err, "Options.Registerer", "workqueue_", "WrapRegistererWithPrefix")
}
