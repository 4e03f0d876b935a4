// Package promreg registers collectors in a registry that other instances use
// too, or that an earlier instance has used.
package promreg

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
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

// Replace registers c in place of a collector of the same type and metrics, if
// there is one. It is for values that are read from one instance at scrape time.
// A nil registry is none.
func Replace[C prometheus.Collector](registry prometheus.Registerer, c C) error {
	if registry == nil {
		return nil
	}
	err := registry.Register(c)
	if taken, ok := errors.AsType[prometheus.AlreadyRegisteredError](err); ok {
		if existing, ok := taken.ExistingCollector.(C); ok {
			registry.Unregister(existing)
			err = registry.Register(c)
		}
	}
	return describe(err)
}

func describe(err error) error {
	if err != nil {
		return fmt.Errorf("Options.Registerer: %w", err)
	}
	return nil
}
