package condition

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
)

const (
	requestTimeout = 10 * time.Second
	// stopTimeout bounds the final flush. A request that is in flight gets the
	// first stopGrace of it: if cancelled, it could land after the final write.
	stopTimeout = 5 * time.Second
	stopGrace   = 2 * time.Second
)

var finalRetry = backoff.Policy{Initial: 250 * time.Millisecond}

// Run writes the conditions and keeps them in place until ctx ends. Then it
// spends up to 5 seconds on a final flush, and returns an error if a change
// could not be stored. The conditions stay on the Node. Run can be called once.
func (m *Manager) Run(ctx context.Context) error {
	if err := m.start(); err != nil {
		return err
	}
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("node", m.nodeName))
	requests, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()

	var writer, announcer sync.WaitGroup
	writer.Go(func() { m.write(ctx, requests) })
	if m.onTransition != nil {
		announcer.Go(m.announce)
	}
	m.watch(ctx)

	m.apply(func(*state) { m.phase = stopping })
	final, cancel := m.afterStop(ctx, stopTimeout)
	defer cancel()
	grace, endGrace := m.afterStop(ctx, stopGrace)
	context.AfterFunc(grace, abort)
	writer.Wait()
	endGrace()
	err := m.finalFlush(final)

	m.apply(func(*state) { m.phase = stopped })
	m.wakeAnnouncer.send()
	announcer.Wait()
	return err
}

func (m *Manager) start() error {
	m.lock()
	defer m.unlock()
	if m.phase != idle {
		return errors.New("condition: Run was called twice")
	}
	m.phase = running
	m.state.expectEvent(m.clock.Now())
	return nil
}

// afterStop returns a context that outlives ctx by d. Real time counts too, so
// that Run returns in a test that has stopped stepping its clock.
func (m *Manager) afterStop(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancelReal := context.WithTimeout(context.WithoutCancel(ctx), d)
	ctx, cancel := clock.WithTimeout(ctx, m.clock, d)
	return ctx, func() {
		cancel()
		cancelReal()
	}
}

// write sends each request when it is due, until ctx ends.
func (m *Manager) write(ctx, requests context.Context) {
	alarm := clock.NewAlarm(m.clock)
	var logged string
	for ctx.Err() == nil {
		logged = logHealth(klog.FromContext(ctx), logged, m.Err())

		m.lock()
		dueAt, nextExpiry := m.state.dueAt(), m.state.nextExpiry
		if m.clock.Now().Before(dueAt) {
			m.unlock()
			m.wakeWriter.wait(ctx.Done(), alarm, earlier(dueAt, nextExpiry))
			continue
		}
		req := m.state.begin(m.clock.Now())
		m.unlock()
		_ = m.send(requests, req) // the state has the error, and Err reports it
	}
}

// logHealth logs err unless it was the last thing logged, and returns its text.
func logHealth(log klog.Logger, last string, err error) string {
	if err == nil {
		if last != "" {
			log.Info("Node conditions are in step again")
		}
		return ""
	}
	if err.Error() != last {
		log.Error(err, "Node conditions are out of step")
	}
	return err.Error()
}

// finalFlush stores what is left, whatever the limits and the backoff say.
func (m *Manager) finalFlush(ctx context.Context) error {
	m.lock()
	revision := m.state.revision
	m.unlock()
	for failures := 0; ; {
		m.lock()
		if m.state.stored >= revision || !m.state.unsaved() {
			m.unlock()
			return nil
		}
		req := m.state.begin(m.clock.Now())
		m.unlock()

		if err := m.send(ctx, req); err != nil {
			failures++
			refused := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err)
			if refused || clock.Sleep(ctx, m.clock, finalRetry.Delay(failures)) != nil {
				return fmt.Errorf("condition: Node %s: stopped with changes not stored: %w", m.nodeName, err)
			}
		}
	}
}

// send makes a request and gives the outcome to the state.
func (m *Manager) send(ctx context.Context, req request) error {
	node, err := m.patch(ctx, req)
	if err != nil {
		m.apply(func(s *state) { s.fail(req, err, m.clock.Now()) })
		return err
	}
	m.apply(func(s *state) { s.succeed(req, snapshotOf(node), m.clock.Now()) })
	return nil
}

func (m *Manager) patch(ctx context.Context, req request) (*corev1.Node, error) {
	patch, err := req.patch()
	if err != nil {
		return nil, err
	}
	ctx, cancel := clock.WithTimeout(ctx, m.clock, requestTimeout)
	defer cancel()
	return m.nodes.Patch(ctx, m.nodeName, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
}

// announce calls OnTransition until the Manager has stopped and nothing is left.
// It wakes for TTLs itself, since the writer may be waiting for the server.
func (m *Manager) announce() {
	alarm := clock.NewAlarm(m.clock)
	for {
		m.lock()
		pending, nextExpiry, phase := m.state.transitions.take(), m.state.nextExpiry, m.phase
		m.unlock()
		for _, t := range pending {
			m.onTransition(t.old, t.cur)
		}
		switch phase {
		case stopped:
			return
		case stopping:
			nextExpiry = never
		}
		m.wakeAnnouncer.wait(nil, alarm, nextExpiry)
	}
}
