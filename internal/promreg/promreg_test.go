package promreg_test

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/nodekit/nodekit/internal/promreg"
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

func TestReplaceLeavesTheLastCollector(t *testing.T) {
	registry := prometheus.NewRegistry()
	for level := range 3 {
		if err := promreg.Replace(registry, prometheus.NewGaugeFunc(opts, func() float64 { return float64(level) })); err != nil {
			t.Fatal(err)
		}
	}
	if err := testutil.GatherAndCompare(registry, strings.NewReader("# HELP level A level.\n# TYPE level gauge\nlevel 2\n")); err != nil {
		t.Error(err)
	}
}

func TestAStrangersMetricOfTheSameNameIsAnError(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGauge(opts))
	_, shareErr := promreg.Share(registry, prometheus.NewGaugeVec(opts, nil))
	for _, err := range []error{shareErr, promreg.Replace(registry, prometheus.NewGaugeVec(opts, nil))} {
		if err == nil || !strings.Contains(err.Error(), "Registerer") {
			t.Errorf("got %v, want an error about the Registerer", err)
		}
	}
}
