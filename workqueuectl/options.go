package workqueuectl

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
)

// A Rate is a limit on runs: Burst of them may start at once, and after that
// PerSecond a second. Each zero field takes its default.
type Rate struct {
	// PerSecond may be less than 1, or [Unlimited].
	PerSecond float64
	Burst     int
}

// Unlimited is the [Rate.PerSecond] that sets no limit.
const Unlimited = math.MaxFloat64

// Options configure a [Controller]. The zero Options work.
type Options[K comparable] struct {
	// Workers is how many keys may run at once. Default: 1.
	Workers int
	// Retry spaces the attempts at a failing key. It must not be Disabled.
	// A key that keeps failing does not start over after ResetAfter.
	// Default: from 100 ms, doubling up to one minute, jittered.
	Retry backoff.Policy
	// RetryRate limits the retries that fail again, across all keys. A retry that
	// succeeds does not count. Default: 10 a second after a burst of 100.
	RetryRate Rate
	// Rate limits all runs, as for the quota of a cloud API.
	// Default: unlimited. With a PerSecond, the default Burst is 1.
	Rate Rate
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
	// earlier one with the same name, but New fails while that one runs.
	// Default: no metrics.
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
	case o.Rate.PerSecond == 0 && o.Rate.Burst > 0:
		return errors.New("Options.Rate has a Burst but no PerSecond: it would limit nothing")
	}
	if err := cmp.Or(o.Rate.validate("Rate"), o.RetryRate.validate("RetryRate")); err != nil {
		return err
	}
	if err := o.Retry.Validate(); err != nil {
		return fmt.Errorf("Options.Retry: %w", err)
	}
	return nil
}

func (r Rate) validate(field string) error {
	switch {
	case r.PerSecond < 0 || math.IsNaN(r.PerSecond):
		return fmt.Errorf("Options.%s.PerSecond is %v: it must be positive, or Unlimited", field, r.PerSecond)
	case r.Burst < 0:
		return fmt.Errorf("Options.%s.Burst is %d: it must not be negative", field, r.Burst)
	}
	return nil
}

func (o *Options[K]) setDefaults() {
	o.Workers = cmp.Or(o.Workers, 1)
	o.Retry = o.Retry.WithDefaults(backoff.Policy{})
	o.RetryRate = Rate{cmp.Or(o.RetryRate.PerSecond, 10), cmp.Or(o.RetryRate.Burst, 100)}
	o.Rate = Rate{cmp.Or(o.Rate.PerSecond, Unlimited), cmp.Or(o.Rate.Burst, 1)}
	o.Clock = cmp.Or[clock.Clock](o.Clock, clock.Real{})
}
