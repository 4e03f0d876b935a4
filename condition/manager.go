package condition

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/promreg"
)

// ErrStopped comes from Set and Remove once Run has begun its final flush, and
// from Flush once that is over.
var ErrStopped = errors.New("condition: the manager has stopped")

type phase int

const (
	idle phase = iota
	running
	stopping // in the final flush
	stopped
)

// A Manager keeps conditions on one Node. Make one with [New].
type Manager struct {
	nodes        Client
	nodeName     string
	clock        clock.Clock
	onTransition func(old, cur Condition)

	wakeWriter, wakeAnnouncer signal

	mu       sync.Mutex
	progress sync.Cond // for Flush
	phase    phase
	state    state
}

// New returns a Manager for the Node of that name, which need not exist yet.
// nodes is usually CoreV1().Nodes(). Nothing is written until [Manager.Run].
func New(nodes Client, nodeName string, opts Options) (*Manager, error) {
	if nodes == nil {
		return nil, errors.New("condition: nodes is nil")
	}
	if len(validation.IsDNS1123Subdomain(nodeName)) > 0 {
		return nil, fmt.Errorf("condition: nodeName is %.80q: it must be a lowercase DNS name", nodeName)
	}
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("condition: %w", err)
	}
	m := &Manager{
		nodes:         nodes,
		nodeName:      nodeName,
		clock:         opts.Clock,
		onTransition:  opts.OnTransition,
		wakeWriter:    newSignal(),
		wakeAnnouncer: newSignal(),
		state:         newState(opts),
	}
	m.progress.L = &m.mu
	if err := promreg.Replace(opts.Registerer, newCollector(m)); err != nil {
		return nil, fmt.Errorf("condition: %w", err)
	}
	return m, nil
}

// Set states a condition, and returns without waiting for the write. Repeating
// one only renews its TTL, and allocates nothing. A Manager holds at most 256 types.
func (m *Manager) Set(c Condition) error {
	m.mu.Lock()
	defer m.unlock()
	if m.phase >= stopping {
		return ErrStopped
	}
	if m.state.holds(&c) {
		return nil // without the cost of reading the clock
	}
	now := m.clock.Now()
	m.state.expire(now)
	return m.state.set(&c, now)
}

// Remove takes a type off the Node, even one that this Manager never set. Like
// Set it does not wait. Once the type is gone, it is free for other writers.
func (m *Manager) Remove(typ corev1.NodeConditionType) error {
	m.lock()
	defer m.unlock()
	if m.phase >= stopping {
		return ErrStopped
	}
	return m.state.remove(typ, m.clock.Now())
}

// Get returns the condition of that type as this Manager has it, stored or not.
// Its Since may still give way to the Node's, until the Node has been read.
func (m *Manager) Get(typ corev1.NodeConditionType) (Condition, bool) {
	m.lock()
	defer m.unlock()
	if e := m.state.byType[typ]; e != nil && e.live() {
		return e.Condition, true
	}
	return Condition{}, false
}

// List returns what Get would for every type, sorted by type.
func (m *Manager) List() []Condition {
	m.lock()
	defer m.unlock()
	return m.state.list()
}

// Flush waits until everything that was set or removed before it is stored, or
// superseded by something stored. It skips the limit on a type that keeps
// changing, but not the limit on all writes, nor the backoff after a failure.
//
// It needs Run. If ctx ends first, the error wraps the context's and [Manager.Err].
func (m *Manager) Flush(ctx context.Context) error {
	m.lock()
	defer m.unlock()
	if m.phase == stopped {
		return ErrStopped
	}
	revision := m.state.flush()
	if m.state.stored >= revision {
		return nil
	}
	m.wake()
	defer context.AfterFunc(ctx, func() { m.apply(func(*state) {}) })()
	for m.state.stored < revision {
		switch {
		case m.phase == stopped:
			return m.explain(ErrStopped)
		case ctx.Err() != nil:
			return m.explain(fmt.Errorf("condition: flush: %w", ctx.Err()))
		}
		m.progress.Wait()
	}
	return nil
}

// Err returns why the Node is out of step: the last request failed, the Node is
// missing, or another writer fights over a type. It is nil otherwise, also while
// a change waits its turn. It works with apierrors.IsNotFound and its kin.
func (m *Manager) Err() error {
	m.lock()
	defer m.unlock()
	if err := m.state.problem(m.clock.Now()); err != nil {
		return fmt.Errorf("condition: Node %s: %w", m.nodeName, err)
	}
	return nil
}

// explain adds to err why a flush has not succeeded. The lock is held.
func (m *Manager) explain(err error) error {
	if m.phase == idle {
		return fmt.Errorf("%w: Run has not been called", err)
	}
	if cause := m.state.problem(m.clock.Now()); cause != nil {
		return fmt.Errorf("%w: Node %s: %w", err, m.nodeName, cause)
	}
	return err
}

// lock also applies the TTLs, so that no answer depends on how soon a timer fires.
func (m *Manager) lock() {
	m.mu.Lock()
	if m.state.nextExpiry.Before(never) && m.phase < stopping {
		m.state.expire(m.clock.Now())
	}
}

func (m *Manager) unlock() {
	m.wake()
	m.mu.Unlock()
}

// wake tells Run's goroutines of the work that the state has for them.
func (m *Manager) wake() {
	if m.state.replan {
		m.wakeWriter.send()
	}
	if m.state.replan || len(m.state.transitions.pending) > 0 {
		m.wakeAnnouncer.send()
	}
	m.state.replan = false
}

// apply makes a change that a waiting Flush should look at.
func (m *Manager) apply(change func(*state)) {
	m.lock()
	defer m.unlock()
	change(&m.state)
	m.progress.Broadcast()
}
