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
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/health"
)

// Options configure an [Observer]. The zero Options work.
type Options struct {
	// Clock gives the time. Default: the system's.
	Clock clock.Clock
	// Since has what happened at or after that time reported even if it is history.
	// It is rounded down to a second, as the API's times are. Default: no history is
	// reported.
	Since time.Time
	// Kernel is a second source of kills, from [OpenKernelLog] or [PollKernelLog]. Run
	// and RunFrom read it, and close it when they return. Default: none.
	Kernel KernelLog
	// MaxPending is how many records may wait for the consumer. Further ones are
	// dropped, counted and logged as an error. Default: 100,000.
	MaxPending int
	// Logger gets the errors. Default: that of Run's context, or else klog's.
	Logger logr.Logger
	// Registerer gets the metrics. Observers can share one. Default: none.
	Registerer prometheus.Registerer
}

// An Observer finds OOM kills and memory evictions. Call [Observer.Run] or
// [Observer.RunFrom], or add it to informers as their handler, and read
// [Observer.Records].
type Observer struct {
	clock   clock.Clock
	kernel  KernelLog
	metrics *metrics
	pending *queue
	dropped atomic.Uint64

	mu      sync.Mutex // guards tracker; nothing else is locked or called under it
	tracker *tracker
	// waiting holds a token if a kill has begun to wait in the tracker.
	waiting chan struct{}

	logger              logr.Logger
	runLogger           atomic.Pointer[logr.Logger]
	dropLogs, wrongLogs errlog.Limiter

	state   health.State
	sources atomic.Pointer[[]checker] // what Run reads
	stopped chan struct{}             // closed when Run returns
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
	clk := cmp.Or[clock.Clock](opts.Clock, clock.Real{})
	return &Observer{
		clock:   clk,
		kernel:  opts.Kernel,
		metrics: metrics,
		pending: newQueue(cmp.Or(opts.MaxPending, 100_000)),
		tracker: newTracker(opts.Since, clk.Now(), opts.Kernel != nil),
		waiting: make(chan struct{}, 1),
		logger:  opts.Logger,
		stopped: make(chan struct{}),
	}, nil
}

// HasSynced reports whether Run or RunFrom has read the history of every source and
// begun to watch. It stays true.
func (o *Observer) HasSynced() bool { return o.state.HasSynced() }

// Err is nil while Run or RunFrom runs, has synced and can read every source. Otherwise
// it says why not. An Observer that is used only as a handler has never started.
func (o *Observer) Err() error {
	var problem error
	if sources := o.sources.Load(); sources != nil {
		for _, source := range *sources {
			problem = errors.Join(problem, source.Err())
		}
	}
	if err := o.state.Err(problem); err != nil {
		return fmt.Errorf("oom: %w", err)
	}
	return nil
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

// track runs one step of the tracker, and hands out what it finds.
func (o *Observer) track(step func(now time.Time) findings) {
	now := o.clock.Now()
	o.mu.Lock()
	found := step(now)
	waiting := o.tracker.merger != nil && o.tracker.merger.waiting()
	o.mu.Unlock()

	if waiting {
		signal(o.waiting)
	}
	o.metrics.countUnreported(&found)
	if found.first.Kind != "" {
		o.publish(&found.first, now)
	}
	for i := range found.more {
		o.publish(&found.more[i], now)
	}
}

// changeMerger tells the merger something about the sources, which may end some waits.
func (o *Observer) changeMerger(change func(m *merger, now time.Time)) {
	o.track(func(now time.Time) (found findings) {
		change(o.tracker.merger, now)
		o.tracker.merger.settle(stillWaiting, &found)
		return found
	})
}

var errFull = errors.New("too many records are waiting to be read")

func (o *Observer) publish(record *Record, now time.Time) {
	queued := o.pending.push(record)
	o.metrics.countRecord(record, queued, now)
	if !queued {
		o.dropLogs.Error(o.log(), now, errFull, "Dropping OOM records", "maxPending", o.pending.limit, "droppedSoFar", o.dropped.Add(1))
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
