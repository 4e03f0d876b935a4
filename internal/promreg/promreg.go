// Package promreg registers collectors in a registry that other instances use
// too, or that an earlier instance has used.
package promreg

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/internal/health"
)

// Share registers c, unless the registry holds a collector of the same metrics:
// then it returns that one, so that counts carry on. A nil registry is none.
func Share[C prometheus.Collector](registry prometheus.Registerer, c C) (C, error) {
	if registry == nil {
		return c, nil
	}
	err := registry.Register(c)
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := taken.ExistingCollector.(C); ok {
			return existing, nil
		}
	}
	return c, describe(err)
}

// A claim is the collector of one part.
type claim struct {
	prometheus.Collector
	owner *health.State
}

// Claim registers c, which reads its values from the part whose state is owner. It
// takes over the metrics of an earlier part of the same name, unless that one runs.
// A nil registry is none.
func Claim(registry prometheus.Registerer, c prometheus.Collector, owner *health.State) error {
	if registry == nil {
		return nil
	}
	ours := &claim{c, owner}
	err := registry.Register(ours)
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if earlier, ok := taken.ExistingCollector.(*claim); ok {
			if !earlier.owner.Yield() {
				return describe(fmt.Errorf("a part of the same name is still running: %w", err))
			}
			registry.Unregister(earlier)
			err = registry.Register(ours)
		}
	}
	return describe(err)
}

// Send emits one counter or gauge. A bad label fails the scrape, and does not panic.
func Send(out chan<- prometheus.Metric, desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	out <- metric
}

// OneIf returns the value of a gauge that says yes or no.
func OneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

func describe(err error) error {
	if err != nil {
		return fmt.Errorf("Options.Registerer: %w", err)
	}
	return nil
}
