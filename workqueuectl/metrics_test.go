package workqueuectl_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/nodekit/nodekit/backoff"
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
			"workqueue_longest_running_processor_seconds", "nodekit_workqueue_results_total")
		r.check(err)
		wantText(r.T, string(text), `outcome="interrupted"} 2`, `processor_seconds{name="test"} 0`,
			`le="1"} 5`, `le="10"} 6`, `le="100"} 7`, `_sum{name="test"} 30`)
	})
}

func TestControllersShareARegistryAndASuccessorTakesOverItsName(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for depth, name := range []string{"first", "\"%s\n\x1b", "first"} {
		c, err := workqueuectl.New(name, func(context.Context, int) (result, error) { return result{}, nil },
			workqueuectl.Options[int]{Registerer: registry})
		if err != nil {
			t.Fatal(err)
		}
		for i := range depth {
			c.Add(i)
		}
	}
	want := `# HELP workqueue_depth Keys that are ready and wait for a worker.
# TYPE workqueue_depth gauge
workqueue_depth{name="first"} 2
workqueue_depth{name="\"%s\n` + "\x1b" + `"} 1
`
	if err := testutil.GatherAndCompare(registry, strings.NewReader(want), "workqueue_depth"); err != nil {
		t.Error(err)
	}
}

func TestANameClashInTheRegistrySaysHowToAvoidIt(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "workqueue_depth"}, []string{"name", "controller"}))
	_, err := workqueuectl.New("test", succeed, options{Registerer: registry})
	wantError(t, err, "Options.Registerer", "workqueue_", "WrapRegistererWithPrefix")
}
