package workqueuectl

import (
	"context"

	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
)

// A stage is how far Run has got.
type stage uint8

const (
	unstarted stage = iota
	syncing
	working
	stopping
	stopped
)

// Run adds the event handlers, waits for the informers' initial lists, and then
// runs keys until ctx ends. Then it starts no more, cancels the runs under way
// after Options.ShutdownGrace, waits for them, and removes the event handlers.
//
// Keys left over are logged but are no error, since the next controller lists
// them again. Where nothing would, call [Controller.Drain] before ending ctx.
// Run fails if an informer refuses a handler or delivers the wrong type, or if a
// filter or key function panics. It can be called once.
func (c *Controller[K]) Run(ctx context.Context) error {
	if !c.advance(syncing) {
		return c.errorf("Run was called before")
	}
	defer close(c.done)
	logger := klog.FromContext(ctx).WithValues("controller", oneLine(c.name))
	feed := subscribe(klog.NewContext(ctx, logger), c.sources)
	if feed.awaitInitialLists(c.opts.Clock) {
		c.work(feed.ctx)
	}
	c.advance(stopped)
	if left, ok := c.backlog(); ok {
		logger.Info("Stopped with work left", "left", left.String())
	}
	if err := feed.close(); err != nil {
		return c.errorf("%w", err)
	}
	return nil
}

// advance moves on to a stage, and reports whether that was still to come.
func (c *Controller[K]) advance(to stage) bool {
	c.mu.Lock()
	defer c.unlock()
	if c.stage >= to {
		return false
	}
	c.stage = to
	switch to {
	case working:
		c.synced = true
	case stopping:
		c.ready.Broadcast()
	case stopped:
		c.alarm.Stop()
	}
	return true
}

// work runs the workers until ctx has ended and the last one has left.
func (c *Controller[K]) work(ctx context.Context) {
	runCtx := ctx
	if c.opts.ShutdownGrace > 0 {
		runCtx = context.WithoutCancel(ctx)
	}
	runCtx, cancelRuns := context.WithCancel(runCtx)
	defer cancelRuns()
	grace := clock.NewAlarm(c.opts.Clock)
	defer grace.Stop()

	c.advance(working)
	workersLeft := c.startWorkers(ctx, runCtx)
	for stop := ctx.Done(); ; {
		select {
		case <-c.alarm.C():
			for _, key := range c.tick() {
				klog.FromContext(ctx).Info("Handler is taking unusually long", "key", oneLine(key), "over", overdueAfter)
			}
		case <-stop:
			stop = nil
			grace.Set(c.opts.Clock.Now().Add(c.opts.ShutdownGrace))
			c.advance(stopping)
		case <-grace.C():
			cancelRuns()
		case <-workersLeft:
			return
		}
	}
}

// tick does what the alarm was set for. It returns the keys to name in the log.
func (c *Controller[K]) tick() (overdue []K) {
	now := c.now()
	c.mu.Lock()
	defer c.unlock()
	c.alarmAt = never
	c.queue.release(now)
	if c.auditAt <= now {
		overdue, c.auditAt = c.queue.audit(now)
	}
	return overdue
}
