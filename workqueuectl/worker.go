package workqueuectl

import (
	"context"
	"sync/atomic"

	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
)

// A worker runs one key after another.
type worker[K comparable] struct {
	*Controller[K]
	stop   context.Context // when it ends, take no more keys
	runCtx context.Context // for the handler
	logger klog.Logger
	leave  func()

	record  *record[K] // the key that it holds; nil between runs
	attempt int
	verdict verdict // of the last run
}

// startWorkers returns a channel that is closed when they have all left.
func (c *Controller[K]) startWorkers(stop, runCtx context.Context) <-chan struct{} {
	var present atomic.Int64
	present.Store(int64(c.opts.Workers))
	allLeft := make(chan struct{})
	leave := func() {
		if present.Add(-1) == 0 {
			close(allLeft)
		}
	}
	for range c.opts.Workers {
		w := &worker[K]{Controller: c, stop: stop, runCtx: runCtx, logger: klog.FromContext(stop), leave: leave}
		go w.loop()
	}
	return allLeft
}

func (w *worker[K]) loop() {
	defer func() {
		if w.record == nil {
			w.leave()
			return
		}
		go w.loop() // the user's code called runtime.Goexit, as t.Fatal does
	}()
	for w.next() {
		w.run(w.record.entry.Key)
	}
}

// next gives back the key that w holds and takes another, under one lock.
// It returns false once the controller stops.
func (w *worker[K]) next() bool {
	now := w.stamp()
	finished := now
	if now == untimed && w.verdict.delay > 0 {
		finished = w.now()
	}
	w.lock()
	if w.record != nil {
		w.queue.finish(w.record, &w.verdict, finished)
		w.record = nil
	}
	for w.stop.Err() == nil {
		if w.queue.depth() > 0 {
			w.record = w.queue.take(now)
			w.attempt = w.record.failures + 1
			if w.auditAt == never {
				w.auditAt = w.now().add(auditPeriod)
			}
			break
		}
		w.notify()
		w.idle++
		w.ready.Wait()
		w.idle--
		w.waking = false
		now = w.stamp()
	}
	w.unlock()
	return w.record != nil
}

// run calls the handler and leaves a verdict, however the handler ends.
func (w *worker[K]) run(key K) {
	returned := false
	defer func() {
		if !returned {
			crash := newPanicError(recover())
			w.logger.Error(oneLineError(crash), "Handler panicked", "key", oneLine(key), "stack", crash.stack)
			w.fail(key, verdict{outcome: panicked, err: crash})
		}
	}()
	result, err := w.call(key)
	var failure verdict
	if err != nil { // its methods are the user's code too
		asked, _ := backoff.RetryDelay(err)
		failure = verdict{outcome: failed, err: err, dropped: backoff.IsPermanent(err), delay: max(asked, result.RequeueAfter)}
	}
	returned = true

	switch {
	case err == nil && result.RequeueAfter <= 0:
		w.verdict = verdict{outcome: succeeded}
	case err == nil:
		w.verdict = verdict{outcome: requeued, delay: result.RequeueAfter}
	case w.runCtx.Err() != nil && !failure.dropped:
		w.verdict = verdict{outcome: interrupted}
	default:
		w.fail(key, failure)
	}
}

func (w *worker[K]) call(key K) (Result, error) {
	if w.opts.Timeout == 0 {
		return w.reconcile(w.runCtx, key)
	}
	ctx, cancel := clock.WithTimeout(w.runCtx, w.opts.Clock, w.opts.Timeout)
	defer cancel()
	return w.reconcile(ctx, key)
}

// fail decides between a retry and a drop, and says which. asked has what the
// error itself asks for.
func (w *worker[K]) fail(key K, asked verdict) {
	err := asked.err
	w.verdict = verdict{outcome: asked.outcome, err: err}
	if (asked.dropped || w.attempt == w.opts.MaxAttempts) && !w.obsolete() {
		w.drop(key, err)
		return
	}
	w.verdict.delay = max(w.opts.Retry.Delay(w.attempt), asked.delay)
	if !w.logger.IsZero() { // the arguments allocate
		w.logger.Error(oneLineError(err), "Handler failed", "key", oneLine(key), "attempt", w.attempt, "retryIn", w.verdict.delay)
	}
}

// obsolete reports whether the key was forgotten, or its object replaced, during the run.
func (w *worker[K]) obsolete() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.record.obsolete
}

func (w *worker[K]) drop(key K, err error) {
	w.verdict.dropped = true
	w.logger.Error(oneLineError(err), "Giving up on key", "key", oneLine(key), "attempts", w.attempt)
	if w.opts.OnDrop == nil {
		return
	}
	defer func() {
		if value := recover(); value != nil {
			crash := newPanicError(value)
			w.logger.Error(oneLineError(crash), "OnDrop panicked", "key", oneLine(key), "stack", crash.stack)
		}
	}()
	w.opts.OnDrop(key, err)
}
