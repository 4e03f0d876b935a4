package workqueuectl

import (
	"context"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/panics"
	"github.com/nodekit/nodekit/workqueuectl/internal/queue"
)

// Result is what a run asks for besides its error.
type Result struct {
	// RequeueAfter, if positive, runs the key again after this long, unless an
	// add runs it sooner. With an error, the later of it and the retry holds.
	RequeueAfter time.Duration
}

// withTimeout returns reconcile, with its context cancelled after Options.Timeout.
func withTimeout[K comparable](reconcile func(context.Context, K) (Result, error), opts *Options[K]) func(context.Context, K) (Result, error) {
	if opts.Timeout == 0 {
		return reconcile
	}
	return func(ctx context.Context, key K) (Result, error) {
		ctx, cancel := clock.WithTimeout(ctx, opts.Clock, opts.Timeout)
		defer cancel()
		return reconcile(ctx, key)
	}
}

// A pool is what the workers of one controller share.
type pool[K comparable] struct {
	dispatcher *dispatcher[K]
	reconcile  func(context.Context, K) (Result, error)
	opts       *Options[K]
	stop       context.Context // when it ends, take no more keys
	runCtx     context.Context // for the handler
	logger     klog.Logger
	workers    sync.WaitGroup

	// Each kind of failure has its own limit, so that a flood of one cannot hide another.
	failureLog, panicLog, dropLog, onDropLog errlog.Limiter
}

// run runs the workers, and returns when they have all left.
func (p *pool[K]) run() {
	for range p.opts.Workers {
		p.workers.Go((&worker[K]{pool: p}).loop)
	}
	p.workers.Wait()
}

// A worker runs one key after another.
type worker[K comparable] struct {
	*pool[K]
	current queue.Run[K]
	verdict verdict // of the last run
}

func (w *worker[K]) loop() {
	defer func() {
		if w.current.Active() { // the user's code called runtime.Goexit, as t.Fatal does
			w.workers.Go(w.loop)
		}
	}()
	for w.dispatcher.exchange(w.stop, &w.current, &w.verdict) {
		w.handle(w.current.Key())
	}
}

// handle calls the handler and leaves a verdict, however the handler ends.
func (w *worker[K]) handle(key K) {
	returned := false
	defer func() {
		if !returned {
			crash := panics.New(recover())
			w.logError(&w.panicLog, crash, "Handler panicked", key, "stack", crash.Stack)
			w.verdict = verdict{outcome: panicked, Err: crash}
			w.retryOrDrop(key)
		}
	}()
	result, err := w.reconcile(w.runCtx, key)
	switch {
	case err != nil:
		w.verdict = w.judgeError(err, result) // before returned is set, since err's methods may panic
	case result.RequeueAfter > 0:
		w.verdict = verdict{outcome: requeued, Delay: result.RequeueAfter}
	default:
		w.verdict = verdict{outcome: succeeded}
	}
	returned = true
	if w.verdict.outcome == failed {
		w.retryOrDrop(key)
	}
}

// judgeError returns what a handler that failed asks for itself.
func (w *worker[K]) judgeError(err error, result Result) verdict {
	permanent := backoff.IsPermanent(err)
	if w.runCtx.Err() != nil && !permanent {
		return verdict{outcome: interrupted, Interrupted: true}
	}
	minDelay, _ := backoff.RetryDelay(err)
	return verdict{outcome: failed, Err: err, Drop: permanent, Delay: result.RequeueAfter, MinDelay: minDelay}
}

// retryOrDrop completes the verdict of a failure by the options, and logs it.
func (w *worker[K]) retryOrDrop(key K) {
	v, attempt := &w.verdict, w.current.Attempt
	v.Drop = (v.Drop || attempt == w.opts.MaxAttempts) && !w.dispatcher.isObsolete(&w.current)
	backoffDelay := max(w.opts.Retry.Delay(w.current.Streak), v.MinDelay)
	if v.Drop {
		v.Delay = backoffDelay // for an event that may be the handler's own write
		w.logError(&w.dropLog, v.Err, "Giving up on key", key, "attempts", attempt)
		w.callOnDrop(key, v.Err)
		return
	}
	v.Delay = max(v.Delay, backoffDelay)
	if v.outcome == failed && !w.logger.IsZero() { // the arguments allocate
		w.logError(&w.failureLog, v.Err, "Handler failed", key, "attempt", attempt, "retryIn", v.Delay)
	}
}

func (w *worker[K]) callOnDrop(key K, err error) {
	if w.opts.OnDrop == nil {
		return
	}
	returned := false
	defer func() {
		if !returned {
			crash := panics.New(recover())
			w.logError(&w.onDropLog, crash, "OnDrop panicked", key, "stack", crash.Stack)
		}
	}()
	w.opts.OnDrop(key, err)
	returned = true
}

// logError logs a failure within its limit. The others are logged at V(2), so that
// every failing key can be found.
func (w *worker[K]) logError(limit *errlog.Limiter, err error, message string, key K, details ...any) {
	logger := w.logger.WithCallDepth(1)
	details = append([]any{"key", errlog.Text(key)}, details...)
	if logged := limit.Error(logger, w.opts.Clock.Now(), err, message, details...); !logged && logger.V(2).Enabled() {
		logger.V(2).Info(message, append(details, "err", errlog.Printable(err))...)
	}
}
