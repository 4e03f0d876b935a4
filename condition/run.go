package condition

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
)

const (
	// stopTimeout bounds the final flush. A request that is in flight gets the
	// first stopGrace of it: if cancelled, it could land after the final write.
	stopTimeout = 5 * time.Second
	stopGrace   = 2 * time.Second
)

// Run runs the checks, writes the conditions and keeps them in place until ctx ends.
// Then it spends up to 5 seconds on a final flush, and returns an error if a change
// could not be stored. The conditions stay on the Node. Run can be called once.
//
// It returns early, with an error, only if Options.Informer refuses a handler or
// delivers something other than Nodes. It leaves no goroutine behind, except that of a
// probe which has not returned 2 seconds after ctx ended.
func (m *Manager) Run(ctx context.Context) error {
	if err := m.health.Start(); err != nil {
		return fmt.Errorf("condition: %w", err)
	}
	defer m.health.Stop()
	log := klog.FromContext(ctx).WithValues("node", m.nodeName)
	ctx, stop := context.WithCancel(klog.NewContext(ctx, log))
	requests, abortRequest := context.WithCancel(context.WithoutCancel(ctx))
	defer abortRequest()

	var writing, announcing sync.WaitGroup
	writing.Go(func() { m.writer.run(ctx, requests) })
	if m.announcer != nil {
		announcing.Go(func() { m.announcer.run(log) })
	}
	m.checks.startAll(ctx)
	watchErr := m.watcher.run(ctx)
	if watchErr != nil {
		watchErr = fmt.Errorf("condition: Options.Informer: %w", watchErr)
	}
	stop()

	m.shared.update(func(*state) { m.shared.phase = stopping })
	final, endFinal := m.afterStop(ctx, stopTimeout)
	defer endFinal()
	grace, endGrace := m.afterStop(ctx, stopGrace)
	defer endGrace()
	defer context.AfterFunc(grace, abortRequest)()
	writing.Wait()
	flushErr := m.writer.finalFlush(final)
	if flushErr != nil {
		flushErr = fmt.Errorf("condition: Node %s: stopped with changes not stored: %w", m.nodeName, flushErr)
	}
	m.checks.loops.Wait()
	m.checks.awaitCalls(grace)

	m.shared.update(func(*state) { m.shared.phase = stopped })
	m.shared.wakeAnnouncer.send()
	announcing.Wait()
	return errors.Join(watchErr, flushErr)
}

// afterStop returns a context that outlives ctx by d. Real time counts too, so
// that Run returns in a test that has stopped stepping its clock.
func (m *Manager) afterStop(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancelReal := context.WithTimeout(context.WithoutCancel(ctx), d)
	ctx, cancel := clock.WithTimeout(ctx, m.shared.clock, d)
	return ctx, func() {
		cancel()
		cancelReal()
	}
}
