package promreg_test

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/internal/health"
	"github.com/nodekit/nodekit/internal/promreg"
	"github.com/nodekit/nodekit/internal/testkit"
)

var opts = prometheus.GaugeOpts{Name: "level", Help: "A level."}

func TestShareReturnsTheFirstCollector(t *testing.T) {
	registry, first := prometheus.NewRegistry(), prometheus.NewGaugeVec(opts, nil)
	for _, c := range []*prometheus.GaugeVec{first, prometheus.NewGaugeVec(opts, nil)} {
		if got, err := promreg.Share(registry, c); got != first || err != nil {
			t.Errorf("got %p and %v, want %p", got, err, first)
		}
	}
}

func TestAStrangersMetricOfTheSameNameIsAnError(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGauge(opts))
	_, shareErr := promreg.Share(registry, prometheus.NewGaugeVec(opts, nil))
	for _, err := range []error{shareErr, promreg.Claim(registry, prometheus.NewGaugeVec(opts, nil), new(health.State))} {
		if err == nil || !strings.Contains(err.Error(), "Registerer") {
			t.Errorf("got %v, want an error about the Registerer", err)
		}
	}
}

func TestClaimTakesOverFromAnyPartButOneThatRuns(t *testing.T) {
	registry := prometheus.NewRegistry()
	var parts [3]health.State
	claim := func(i int) error {
		return promreg.Claim(registry, prometheus.NewGaugeFunc(opts, func() float64 { return float64(i) }), &parts[i])
	}
	expect := func(want float64) {
		t.Helper()
		if got := testkit.Metrics(t, registry)["level"]; got != want {
			t.Errorf("the metrics are those of part %v, want %v", got, want)
		}
	}
	testkit.Check(t, claim(0))
	testkit.Check(t, claim(1))
	testkit.ErrorContains(t, parts[0].Start(), "taken over")
	testkit.ErrorContains(t, parts[0].Err(nil), "taken over")
	testkit.Check(t, parts[1].Start())
	testkit.ErrorContains(t, claim(2), "Registerer", "still running")
	expect(1)
	parts[1].Stop()
	testkit.Check(t, claim(2))
	expect(2)
}

func TestALabelThatIsNotTextFailsTheScrape(t *testing.T) {
	desc := prometheus.NewDesc("level", "A level.", []string{"name"}, nil)
	for label, valid := range map[string]bool{"text": true, "\xff": false} {
		registry := prometheus.NewRegistry()
		registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
			promreg.Send(out, desc, prometheus.GaugeValue, 1, label)
		}))
		if _, err := registry.Gather(); (err == nil) != valid {
			t.Errorf("%q: got %v", label, err)
		}
	}
}
