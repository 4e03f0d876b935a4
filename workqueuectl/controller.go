package workqueuectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/index"
	"github.com/nodekit/nodekit/internal/promreg"
)

// Result is what a run asks for besides its error.
type Result struct {
	// RequeueAfter, if positive, runs the key again after this long, unless an
	// add runs it sooner. With an error, the later of it and the retry holds.
	RequeueAfter time.Duration
}

// A Controller calls a function for each key that is added to it. Its methods
// are safe for concurrent use, also from that function.
type Controller[K comparable] struct {
	name      string
	reconcile func(context.Context, K) (Result, error)
	onForget  func(K) // for ForObjects; may be nil
	opts      Options[K]
	hasher    index.Hasher[K]
	epoch     time.Time
	timed     bool // see stamp
	alarm     *clock.Alarm
	done      chan struct{} // closed as Run returns

	gate    sync.Mutex // see lock
	mu      sync.Mutex
	queue   queue[K]
	stage   stage
	synced  bool // the informers have delivered their initial lists
	sources []source
	ready   sync.Cond     // idle workers wait here
	idle    int           // how many
	waking  bool          // one of them is on its way, and will wake the next if need be
	alarmAt instant       // what alarm is set for
	auditAt instant       // when to look for overdue runs
	drain   chan struct{} // closed once the queue is drained; nil unless Drain waits
}

// New returns a controller that calls reconcile for each key, once [Controller.Run]
// has been called. The name stands in its logs and metrics.
func New[K comparable](name string, reconcile func(context.Context, K) (Result, error), opts Options[K]) (*Controller[K], error) {
	if name == "" || !utf8.ValidString(name) {
		return nil, fmt.Errorf("workqueuectl: name is %q: it must be UTF-8 and not empty", name)
	}
	if reconcile == nil {
		return nil, errors.New("workqueuectl: reconcile is nil")
	}
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("workqueuectl: %w", err)
	}
	opts.Retry = opts.Retry.WithDefaults(backoff.Policy{})
	opts.Workers = cmp.Or(opts.Workers, 1)
	opts.Clock = cmp.Or[clock.Clock](opts.Clock, clock.Real{})
	_, isReal := opts.Clock.(clock.Real)
	c := &Controller[K]{
		name:      name,
		reconcile: reconcile,
		opts:      opts,
		hasher:    index.NewHasher[K](),
		epoch:     opts.Clock.Now(),
		timed:     opts.Registerer != nil || !isReal,
		alarm:     clock.NewAlarm(opts.Clock),
		done:      make(chan struct{}),
		alarmAt:   never,
		auditAt:   never,
	}
	c.ready.L = &c.mu
	if err := promreg.Replace(opts.Registerer, newCollector(name, c.read)); err != nil {
		return nil, fmt.Errorf("workqueuectl: %w (if the registry has other workqueue metrics, as controller-runtime's has, use prometheus.WrapRegistererWithPrefix)", err)
	}
	return c, nil
}

// Add has key run once more. If the key is failing, its next retry is that run.
// Adds are kept until Run starts, and ignored once it stops.
func (c *Controller[K]) Add(key K) { c.add(key, changed) }

// AddNow is [Controller.Add], but does not wait out a backoff. The key keeps its
// count of failures.
func (c *Controller[K]) AddNow(key K) { c.add(key, urgent) }

// AddAfter is [Controller.Add] once d has passed, whatever runs come between.
// A key has one such add pending: the earliest.
func (c *Controller[K]) AddAfter(key K, d time.Duration) {
	if d <= 0 {
		c.Add(key)
		return
	}
	hash, due := c.hasher.Hash(key), c.now().add(d)
	c.lock()
	if c.stage < stopping {
		c.queue.addAt(hash, key, due)
	}
	c.unlock()
}

// Forget cancels all that is to come for key, whether queued, delayed or to be
// retried, and clears its failures. A run under way goes on, but its result
// schedules nothing. Unlike with client-go's queue, a success needs no Forget.
func (c *Controller[K]) Forget(key K) {
	hash := c.hasher.Hash(key)
	c.lock()
	c.queue.forget(hash, key)
	c.unlock()
	if c.onForget != nil {
		c.onForget(key)
	}
}

func (c *Controller[K]) add(key K, why cause) {
	hash, now := c.hasher.Hash(key), c.stamp()
	c.lock()
	if c.stage < stopping {
		c.queue.add(hash, key, why, now)
	}
	c.unlock()
}

// runAgain is Add from key's own run. It counts during the stop too, so that the
// key is among those left over.
func (c *Controller[K]) runAgain(key K) {
	hash := c.hasher.Hash(key)
	c.lock()
	defer c.unlock()
	c.queue.add(hash, key, changed, untimed)
}

// addAll adds in one step, so that a key which appears twice runs once.
func (c *Controller[K]) addAll(why cause, keys []K) {
	now := c.stamp()
	c.lock()
	defer c.unlock()
	if c.stage >= stopping {
		return
	}
	for _, key := range keys {
		c.queue.add(c.hasher.Hash(key), key, why, now)
	}
}

func (c *Controller[K]) errorf(format string, args ...any) error {
	return fmt.Errorf("workqueuectl: controller %q: %w", c.name, fmt.Errorf(format, args...))
}
