package workqueuectl

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/internal/health"
	"github.com/nodekit/nodekit/internal/promreg"
)

// A Controller calls a function for each key that is added to it. Its methods
// are safe for concurrent use, also from that function.
type Controller[K comparable] struct {
	name       string
	reconcile  func(context.Context, K) (Result, error)
	opts       Options[K]
	dispatcher *dispatcher[K]
	journal    interface{ forgetDeletions(K) } // nil unless ForObjects made the controller
	life       health.State
	done       chan struct{} // closed as Run returns

	// mu guards the two fields below. It may be held while the dispatcher's lock is taken.
	mu      sync.Mutex
	started bool // Run was called, so sources does not change any more
	sources []source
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
	opts.setDefaults()
	c := &Controller[K]{name: name, reconcile: reconcile, opts: opts, dispatcher: newDispatcher(&opts), done: make(chan struct{})}

	err := promreg.Claim(opts.Registerer, newCollector(name, c.dispatcher.read, c.Err, &c.life), &c.life)
	if _, sameName := errors.AsType[prometheus.AlreadyRegisteredError](err); sameName {
		return nil, c.errorf("%w", err)
	}
	if err != nil {
		return nil, c.errorf("%w (if the registry has other workqueue metrics, as controller-runtime's has, use prometheus.WrapRegistererWithPrefix)", err)
	}
	return c, nil
}

// HasSynced reports whether Run has had its informers' initial lists, and every
// key from them has been tried once, with success or not. Once true, it stays true.
func (c *Controller[K]) HasSynced() bool {
	d := c.dispatcher
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.hasLists && d.queue.Untried() == 0 {
		c.life.MarkSynced()
	}
	return c.life.HasSynced()
}

// Err is for a readiness probe. It returns nil while the controller runs, has
// synced and can do its work. Otherwise it says why not: it has not started or
// synced, it has stopped, an informer has stopped or reports an error, or a key
// has held its worker for two minutes while other keys wait for one.
//
// Keys that fail are no reason: see [Controller.Status] and the metrics for those.
func (c *Controller[K]) Err() error {
	var problem error
	if c.life.Running() {
		c.HasSynced() // brings c.life up to date
		problem = errors.Join(c.informersErr(), c.workersErr())
	}
	if err := c.life.Err(problem); err != nil {
		return c.errorf("%w", err)
	}
	return nil
}

func (c *Controller[K]) informersErr() error {
	c.mu.Lock()
	sources := c.sources
	c.mu.Unlock()
	return sourcesErr(sources)
}

// hungRun is the age at which a run that keeps other keys waiting is an error.
const hungRun = 2 * time.Minute

func (c *Controller[K]) workersErr() error {
	var (
		oldestKey K
		oldestAge time.Duration
		busy      int
	)
	d, now := c.dispatcher, c.dispatcher.now()
	d.mu.Lock()
	stage, waiting := d.stage, d.queue.Len(now)
	for key, age := range d.queue.Running(now) {
		if busy++; age > oldestAge {
			oldestKey, oldestAge = key, age
		}
	}
	d.mu.Unlock()

	switch {
	case stage >= stopping:
		return health.ErrStopped
	case oldestAge >= hungRun && busy == c.opts.Workers && waiting > 0:
		return fmt.Errorf("key %q has held its worker for %v, with none free and %d more queued",
			fmt.Sprint(oldestKey), oldestAge.Round(time.Second), waiting)
	}
	return nil
}

func (c *Controller[K]) errorf(format string, args ...any) error {
	return fmt.Errorf("workqueuectl: controller %q: %w", c.name, fmt.Errorf(format, args...))
}
