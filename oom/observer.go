package oom

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
)

// Options configure an [Observer]. The zero Options work.
type Options struct {
	// Clock gives the time. Default: the system's.
	Clock clock.Clock
	// Since has what happened at or after that time reported even if it is in
	// the initial list. It is rounded down to a second, as the API's times are.
	// Default: nothing in the initial list is reported.
	Since time.Time
	// MaxPending is how many records may wait for the consumer. Further ones are
	// dropped, counted and logged as an error. Default: 100,000.
	MaxPending int
	// Logger gets the errors. Default: that of Run's context, or else klog's.
	Logger logr.Logger
	// Registerer gets the metrics. Default: none.
	Registerer prometheus.Registerer
}

// An Observer finds OOM kills and memory evictions in Pods and Events. Add it to
// informers as their handler, or call [Observer.Run], and read [Observer.Records].
type Observer struct {
	clock   clock.Clock
	since   time.Time
	metrics *metrics
	pending *queue

	mu   sync.Mutex
	seen *seen

	logger      logr.Logger
	runLogger   atomic.Pointer[logr.Logger]
	dropped     atomic.Uint64
	dropLogs    *rate.Limiter
	strangeLogs *rate.Limiter

	started, synced atomic.Bool
	stopped         chan struct{} // closed when Run returns
}

// New returns an Observer that has seen nothing. It starts no goroutine.
func New(opts Options) (*Observer, error) {
	if opts.MaxPending < 0 {
		return nil, fmt.Errorf("oom: Options.MaxPending is %d: it must not be negative", opts.MaxPending)
	}
	metrics, err := newMetrics(opts.Registerer)
	if err != nil {
		return nil, fmt.Errorf("oom: %w", err)
	}
	return &Observer{
		clock:       cmp.Or[clock.Clock](opts.Clock, clock.Real{}),
		since:       opts.Since.Truncate(time.Second),
		metrics:     metrics,
		pending:     newQueue(cmp.Or(opts.MaxPending, 100_000)),
		seen:        newSeen(),
		logger:      opts.Logger,
		dropLogs:    rate.NewLimiter(rate.Every(time.Minute), 1),
		strangeLogs: rate.NewLimiter(rate.Every(time.Minute), 1),
		stopped:     make(chan struct{}),
	}, nil
}

// Records yields each record once, and waits for more. It ends when ctx has
// ended or Run has returned, after yielding what is pending then.
//
// Breaking out of the loop loses nothing: the next loop goes on from there.
// Loops that run at the same time share the records between them.
//
// To get all that Run finds, give Records a context that outlives Run's, such as
// context.WithoutCancel(ctx).
func (o *Observer) Records(ctx context.Context) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for !o.ended(ctx) {
			if record := o.pending.pop(); record == nil {
				o.await(ctx)
			} else if !yield(*record) {
				return
			}
		}
		for range o.pending.len() {
			if record := o.pending.pop(); record == nil || !yield(*record) {
				return
			}
		}
	}
}

func (o *Observer) ended(ctx context.Context) bool {
	select {
	case <-o.stopped:
		return true
	default:
		return ctx.Err() != nil
	}
}

func (o *Observer) await(ctx context.Context) {
	select {
	case <-o.pending.ready:
	case <-o.stopped:
	case <-ctx.Done():
	}
}

var errFull = errors.New("too many records are waiting to be read")

// publish queues records for the consumer, but of history only what Since asks for.
func (o *Observer) publish(records []Record, history bool, now time.Time) {
	for i := range records {
		record := &records[i]
		if history && (o.since.IsZero() || record.Time.Before(o.since)) {
			continue
		}
		queued := o.pending.push(record)
		o.metrics.count(record, queued, now)
		if queued {
			continue
		}
		if dropped := o.dropped.Add(1); o.dropLogs.AllowN(now, 1) {
			o.log().Error(errFull, "Dropping OOM records", "maxPending", o.pending.limit, "droppedSoFar", dropped)
		}
	}
}

func (o *Observer) log() logr.Logger {
	if !o.logger.IsZero() {
		return o.logger
	}
	if logger := o.runLogger.Load(); logger != nil {
		return *logger
	}
	return klog.Background()
}
