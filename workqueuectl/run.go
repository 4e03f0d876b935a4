package workqueuectl

import (
	"context"

	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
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
	sources, err := c.start()
	if err != nil {
		return c.errorf("%w", err)
	}
	defer close(c.done)
	defer c.life.Stop()

	logger := klog.FromContext(ctx).WithValues("controller", errlog.Text(c.name))
	subscriptions := subscribe(klog.NewContext(ctx, logger), sources)
	if subscriptions.awaitInitialLists(c.opts.Clock) {
		c.work(subscriptions.ctx)
	}
	c.dispatcher.enter(stopped)
	if left, _ := c.dispatcher.leftOver(); left != "" {
		logger.Info("Stopped with work left", "left", left)
	}
	if err := subscriptions.close(); err != nil {
		return c.errorf("%w", err)
	}
	return nil
}

func (c *Controller[K]) start() ([]source, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = true
	return c.sources, c.life.Start()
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

	d, logger := c.dispatcher, klog.FromContext(ctx)
	d.enter(working)
	workers := &pool[K]{dispatcher: d, reconcile: withTimeout(c.reconcile, &c.opts), opts: &c.opts, stop: ctx, runCtx: runCtx, logger: logger}
	workersLeft := make(chan struct{})
	go func() {
		defer close(workersLeft)
		workers.run()
	}()

	for stop := ctx.Done(); ; {
		select {
		case <-d.alarm.C():
			for _, key := range d.tick() {
				logger.Info("Handler is taking unusually long", "key", errlog.Text(key), "over", longRun)
			}
		case <-stop:
			stop = nil
			grace.Set(c.opts.Clock.Now().Add(c.opts.ShutdownGrace))
			d.enter(stopping)
		case <-grace.C():
			cancelRuns()
		case <-workersLeft:
			return
		}
	}
}
