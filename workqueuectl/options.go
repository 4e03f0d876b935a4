package workqueuectl

import (
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
)

// Options configure a [Controller]. The zero Options work.
type Options[K comparable] struct {
	// Workers is how many keys may run at once. Default: 1.
	Workers int
	// Retry spaces the attempts at a failing key. It must not be Disabled. Its
	// ResetAfter has no effect, since a failing key is never left alone.
	// Default: from 100 ms, doubling up to one minute, jittered.
	Retry backoff.Policy
	// MaxAttempts drops a key after this many failures in a row. A later add
	// starts it afresh. Default: retry for ever.
	MaxAttempts int
	// OnDrop is told of a key that is given up on, after MaxAttempts or a
	// [backoff.Permanent] error. It runs on the worker, before the key can run
	// again. Default: only the log and a metric tell.
	OnDrop func(key K, err error)
	// Timeout cancels the context of a run that has taken this long.
	// Default: no timeout.
	Timeout time.Duration
	// ShutdownGrace is how long runs may go on once Run's context has ended.
	// Default: they are cancelled at once, as those of a deposed leader must be.
	ShutdownGrace time.Duration
	// Clock is the source of all time. Default: the real one.
	Clock clock.Clock
	// Registerer gets the metrics. A controller takes over the series of an
	// earlier one with the same name. Default: no metrics.
	Registerer prometheus.Registerer
}

func (o *Options[K]) validate() error {
	switch {
	case o.Workers < 0:
		return fmt.Errorf("Options.Workers is %d: it must not be negative", o.Workers)
	case o.MaxAttempts < 0:
		return fmt.Errorf("Options.MaxAttempts is %d: it must not be negative", o.MaxAttempts)
	case o.Timeout < 0:
		return fmt.Errorf("Options.Timeout is %v: it must not be negative", o.Timeout)
	case o.ShutdownGrace < 0:
		return fmt.Errorf("Options.ShutdownGrace is %v: it must not be negative", o.ShutdownGrace)
	case o.Retry.Disabled:
		return errors.New("Options.Retry is Disabled: a failing key would spin")
	}
	if err := o.Retry.Validate(); err != nil {
		return fmt.Errorf("Options.Retry: %w", err)
	}
	return nil
}
