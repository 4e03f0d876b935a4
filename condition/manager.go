package condition

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodekit/nodekit/internal/health"
	"github.com/nodekit/nodekit/internal/promreg"
)

// ErrStopped comes from the methods that change something once Run has begun its final
// flush, and from Flush and Err once that is over.
var ErrStopped = fmt.Errorf("condition: the manager has %w", health.ErrStopped)

// A Manager keeps conditions on one Node. Make one with [New].
type Manager struct {
	nodeName string
	health   health.State
	shared   *shared

	watcher   *watcher
	checks    *checks
	writer    *writer
	announcer *announcer // nil without OnTransition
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
	m := &Manager{nodeName: nodeName, shared: newShared(opts)}
	metrics := newMetrics(nodeName, m.report)
	m.watcher = newWatcher(m.shared, nodes, nodeName, opts.Informer)
	m.checks = newChecks(m.shared, metrics)
	m.writer = &writer{shared: m.shared, nodes: nodes, nodeName: nodeName, retryWatch: m.watcher.feed.RetryNow}
	if opts.OnTransition != nil {
		m.announcer = &announcer{shared: m.shared, metrics: metrics, onTransition: opts.OnTransition}
	}
	if err := promreg.Claim(opts.Registerer, metrics, &m.health); err != nil {
		return nil, fmt.Errorf("condition: %w", err)
	}
	return m, nil
}

// Set states a condition, and returns without waiting for the write. Repeating one
// only renews its TTL, and allocates nothing. It is an error if the type has a check.
// A Manager holds at most 256 types.
func (m *Manager) Set(c Condition) error {
	s := m.shared
	s.mu.Lock()
	defer s.unlock()
	if s.phase != accepting {
		return ErrStopped
	}
	e := s.state.wanted.byType[c.Type]
	if e != nil && e.holds(&c) {
		return nil // without the cost of reading the clock
	}
	now := s.clock.Now()
	s.state.wanted.expire(now)
	return s.state.set(e, &c, now)
}

// Adopt takes a type over from an earlier process. The type stays as the Node has it
// until it is set, even if another writer changes it meanwhile. initial is written only
// if the Node lacks the type, but its TTL applies either way, and counts from this call.
// Adopt does nothing to a type that has a status already.
func (m *Manager) Adopt(initial Condition) error {
	return m.change(func(s *state) error { return s.adopt(initial, m.shared.clock.Now()) })
}

// AddCheck has Run call a probe at once and then periodically, and keep its result on
// the Node. Until there is a verdict the type stays as the Node has it. A type can have
// one check, which Remove and Release end.
func (m *Manager) AddCheck(check Check) error {
	check, err := check.withDefaults()
	if err != nil {
		return err
	}
	return m.change(func(s *state) error {
		err := s.addCheck(check.Type, m.shared.clock.Now())
		if err == nil {
			m.checks.add(check)
		}
		return err
	})
}

// Remove takes a type off the Node, even one that this Manager never set, and keeps it
// off until it is set again or released, or Run ends. Like Set it does not wait. When
// a new type would be the 257th, the type that was removed longest ago is released.
func (m *Manager) Remove(typ corev1.NodeConditionType) error {
	return m.change(func(s *state) error {
		m.checks.remove(typ)
		return s.remove(typ, m.shared.clock.Now())
	})
}

// Release stops managing a type, and leaves the Node as it is. A change that has not
// been sent yet is dropped, so call Flush first to hand the type over with it.
func (m *Manager) Release(typ corev1.NodeConditionType) error {
	return m.change(func(s *state) error {
		m.checks.remove(typ)
		m.shared.progress.Broadcast()
		return s.release(typ)
	})
}

func (m *Manager) change(f func(*state) error) error {
	m.shared.lock()
	defer m.shared.unlock()
	if m.shared.phase != accepting {
		return ErrStopped
	}
	return f(&m.shared.state)
}

// Get returns the condition of that type as this Manager has it, stored or not. Until
// the Node has been read, an adopted type is not found, and a Since may still give way
// to the Node's.
func (m *Manager) Get(typ corev1.NodeConditionType) (Condition, bool) {
	m.shared.lock()
	defer m.shared.unlock()
	if e := m.shared.state.wanted.byType[typ]; e != nil && e.hasStatus() {
		return e.Condition, true
	}
	return Condition{}, false
}

// List returns what Get would for every type, sorted by type.
func (m *Manager) List() []Condition {
	m.shared.lock()
	defer m.shared.unlock()
	return m.shared.state.wanted.list()
}

// Flush waits until every change that was made before it is stored, or superseded by
// something stored. It skips the limits of single types, but not the limit on all
// writes, nor the backoff while the server fails. It does not wait for a probe.
//
// If the server refuses or alters a type, Flush stores the others and returns an error
// that names it. Flush needs Run. If ctx ends first, the error wraps the context's and
// says what holds the writes up.
func (m *Manager) Flush(ctx context.Context) error {
	s := m.shared
	s.lock()
	defer s.unlock()
	if s.phase == stopped {
		return ErrStopped
	}
	tickets := s.state.schedule.flush()
	// Whether anything is missing from a stale Node shows only once that is read.
	mustRead := s.state.mustRead()
	if tickets == nil && !mustRead {
		return nil
	}
	s.wakeWriter.send()
	defer context.AfterFunc(ctx, func() { s.update(func(*state) {}) })()
	for {
		if mustRead && !s.state.mustRead() {
			mustRead, tickets = false, s.state.schedule.flush()
			s.wakeWriter.send()
		}
		done, refusal := flushed(tickets)
		switch {
		case done && refusal != nil:
			return fmt.Errorf("condition: flush: Node %s: %w", m.nodeName, refusal)
		case done && !mustRead:
			return nil
		case s.phase == stopped:
			return m.explain(ErrStopped)
		case ctx.Err() != nil:
			return m.explain(fmt.Errorf("condition: flush: %w", ctx.Err()))
		}
		s.progress.Wait()
	}
}

// explain adds to err why a flush has not succeeded. It needs the lock.
func (m *Manager) explain(err error) error {
	if !m.health.Running() && m.shared.phase == accepting {
		return fmt.Errorf("%w: %w", err, m.health.Err(nil))
	}
	if cause := m.shared.state.schedule.problem(m.shared.clock.Now()); cause != nil {
		return fmt.Errorf("%w: Node %s: %w", err, m.nodeName, cause)
	}
	return err
}

// HasSynced reports whether the Node has been read, or found missing, and
// Options.Informer has synced. Once true, it stays true.
func (m *Manager) HasSynced() bool {
	if !m.health.HasSynced() {
		m.shared.lock()
		hasRead := m.shared.state.observed.hasRead
		m.shared.unlock()
		if hasRead && (m.watcher.ownsIt || m.watcher.feed.HasSynced()) {
			m.health.MarkSynced()
		}
	}
	return m.health.HasSynced()
}

// Err is nil while the Manager runs and keeps the Node in step, also while a change
// waits its turn. Otherwise it says why not: Run has not begun or has ended, the Node
// has not been read or is missing, the last request or the watch has failed, the server
// does not store a type, or another writer keeps changing one. It works with
// apierrors.IsNotFound and its kin.
//
// A failing check is no error, and neither is the lack of permission to watch.
func (m *Manager) Err() error {
	m.HasSynced() // brings m.health up to date
	m.shared.lock()
	s := &m.shared.state
	problem := cmp.Or(s.schedule.problem(m.shared.clock.Now()), s.observed.watchErr)
	m.shared.unlock()
	if problem == nil && !m.watcher.ownsIt {
		problem = m.watcher.feed.Err()
	}
	switch err := m.health.Err(problem); {
	case err == nil:
		return nil
	case !m.health.Running() && errors.Is(err, health.ErrStopped):
		return ErrStopped
	default:
		return fmt.Errorf("condition: Node %s: %w", m.nodeName, err)
	}
}

func (m *Manager) report() report {
	r := report{running: m.health.Running(), inSync: m.Err() == nil, watching: m.watcher.feed.Err() == nil}
	m.shared.lock()
	defer m.shared.unlock()
	r.conditions, r.counts = m.shared.state.wanted.list(), m.shared.state.schedule.counts
	return r
}
