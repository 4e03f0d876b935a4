package testkit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

// Metrics scrapes a registry, and returns each series' value by its name and labels,
// as in `up{job="a",node="b"}`. A histogram gives its _count and _sum.
func Metrics(tb testing.TB, registry prometheus.Gatherer) map[string]float64 {
	tb.Helper()
	families, err := registry.Gather()
	Check(tb, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			var pairs []string
			for _, label := range metric.GetLabel() {
				pairs = append(pairs, fmt.Sprintf("%s=%q", label.GetName(), label.GetValue()))
			}
			name, labels := family.GetName(), ""
			if pairs != nil {
				labels = "{" + strings.Join(pairs, ",") + "}"
			}
			if histogram := metric.GetHistogram(); histogram != nil {
				values[name+"_count"+labels] = float64(histogram.GetSampleCount())
				values[name+"_sum"+labels] = histogram.GetSampleSum()
			} else {
				values[name+labels] = metric.GetCounter().GetValue() + metric.GetGauge().GetValue() // one is absent
			}
		}
	}
	return values
}
