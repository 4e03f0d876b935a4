package nodekit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/health"
)

const (
	defaultStopTimeout = 25 * time.Second
	// flushTime is the end of StopTimeout that is kept for the last parts. It is what
	// a condition.Manager may need for its final flush.
	flushTime = 5 * time.Second
	// hurriedWait is how long a part may hold up the next once flushTime has begun.
	hurriedWait = 100 * time.Millisecond
)

// A Part is one thing that a [Group] runs.
type Part struct {
	// Name stands in the errors about the part. It must be unique in its Group.
	Name string
	// Run blocks until its context ends.
	Run func(context.Context) error
	// Drain finishes the work in hand, before Run's context ends. Default: none.
	Drain func(context.Context) error
	// Err says why the part is not well. Default: it is well while it runs.
	Err func() error
}

// Options configure a [Group]. The zero Options work.
type Options struct {
	// Clock tells the time. Default: the real one.
	Clock clock.Clock
	// StopTimeout is the time that all parts together have to stop. Drains end 5
	// seconds before it, or halfway if it is no longer than that. Default: 25 seconds,
	// inside the 30 that a pod has.
	StopTimeout time.Duration
}

// A Group runs several parts as one. Make one with [NewGroup].
type Group struct {
	parts       []Part
	clock       clock.Clock
	stopTimeout time.Duration

	state    health.State
	stopping atomic.Bool
}

// NewGroup returns a Group of the parts. Give them in the order that data flows,
// sources first: each can then finish what those before it have handed on.
func NewGroup(parts []Part, opts Options) (*Group, error) {
	if len(parts) == 0 {
		return nil, errors.New("nodekit: parts is empty")
	}
	if opts.StopTimeout < 0 {
		return nil, fmt.Errorf("nodekit: Options.StopTimeout is %v: it must not be negative", opts.StopTimeout)
	}
	for i, part := range parts {
		switch {
		case part.Name == "":
			return nil, fmt.Errorf("nodekit: parts[%d].Name is empty", i)
		case part.Run == nil:
			return nil, fmt.Errorf("nodekit: parts[%d].Run, of %q, is nil", i, part.Name)
		case slices.ContainsFunc(parts[:i], func(earlier Part) bool { return earlier.Name == part.Name }):
			return nil, fmt.Errorf("nodekit: parts[%d].Name is %q, as an earlier part's is", i, part.Name)
		}
	}
	return &Group{
		parts:       slices.Clone(parts),
		clock:       cmp.Or[clock.Clock](opts.Clock, clock.Real{}),
		stopTimeout: cmp.Or(opts.StopTimeout, defaultStopTimeout),
	}, nil
}

// Run runs all parts until ctx ends or one of them returns or panics. Then it takes
// each in turn: it drains it, ends its context, and waits for it.
//
// It returns the parts' errors, each under its name. A part that returns while it
// should run is an error even if it returns nil. So is one that has not stopped by
// Options.StopTimeout; Run leaves that one running. Run can be called once.
func (g *Group) Run(ctx context.Context) error {
	if err := g.state.Start(); err != nil {
		return fmt.Errorf("nodekit: %w", err)
	}
	defer g.state.Stop()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lasting := context.WithoutCancel(ctx)

	tasks := make([]*task, len(g.parts))
	for i, part := range g.parts {
		tasks[i] = start(lasting, func(own context.Context) error {
			defer stop()
			err := part.Run(own)
			if err == nil && ctx.Err() == nil {
				err = errors.New("returned before it was told to stop")
			}
			return err
		})
	}
	g.state.MarkSynced()
	<-ctx.Done()
	g.stopping.Store(true)
	return g.stop(lasting, tasks)
}

// stop ends the tasks, which are the parts' Runs, in order.
func (g *Group) stop(ctx context.Context, tasks []*task) error {
	orderlyTime := g.stopTimeout - flushTime
	if orderlyTime <= 0 {
		orderlyTime = g.stopTimeout / 2
	}
	final, cancel := clock.WithTimeout(ctx, g.clock, g.stopTimeout)
	defer cancel()
	orderly, cancel := clock.WithTimeout(final, g.clock, orderlyTime)
	defer cancel()
	// A part that hangs must not cost the later ones their time to stop.
	await := func(t *task) {
		if !t.wait(orderly) {
			hurried, cancel := clock.WithTimeout(final, g.clock, hurriedWait)
			defer cancel()
			t.wait(hurried)
		}
	}

	drains := make([]*task, len(tasks))
	for i, run := range tasks {
		if drain := g.parts[i].Drain; drain != nil && !run.ended() {
			drains[i] = start(orderly, drain)
			await(drains[i])
		}
		run.cancel()
		await(run)
	}

	var errs []error
	collect := func(name string, t *task) {
		if !t.wait(final) {
			errs = append(errs, fmt.Errorf("%s: still running after the StopTimeout of %v", name, g.stopTimeout))
		} else if t.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, t.err))
		}
	}
	for i, part := range g.parts {
		if drains[i] != nil {
			collect(part.Name+": drain", drains[i])
		}
		collect(part.Name, tasks[i])
	}
	return errors.Join(errs...)
}

// Err is for a readiness probe. It is nil while the Group runs and every part is
// well. Otherwise it names each part that is not, one a line.
func (g *Group) Err() error {
	var stopping error
	if g.stopping.Load() {
		stopping = errors.New("stopping")
	}
	if err := g.state.Err(stopping); err != nil {
		return fmt.Errorf("nodekit: %w", err)
	}
	var errs []error
	for _, part := range g.parts {
		if part.Err == nil {
			continue
		}
		if err := part.Err(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", part.Name, err))
		}
	}
	return errors.Join(errs...)
}
