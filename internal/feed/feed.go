package feed

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/nodekit/nodekit/internal/health"
	"github.com/nodekit/nodekit/internal/informer"
)

// A Feed follows one Source. Its methods are safe for concurrent use, also from
// the Handler.
type Feed struct {
	what          string
	informer      informer.Informer
	follow        func(context.Context) error
	relist, retry chan struct{}

	state   health.State
	lastErr atomic.Pointer[error]
}

// New returns a Feed, and starts nothing.
func New[T Object, V any](source Source[T], handler Handler[T, V]) *Feed {
	f := &Feed{what: source.What, informer: source.Informer, relist: make(chan struct{}, 1), retry: make(chan struct{}, 1)}
	store := newStore(&source, handler)
	report := func(err error) {
		f.lastErr.Store(&err)
		// Syncing waits for the watch too, so that a test on a fake can write at once.
		if err == nil || store.listed {
			f.state.MarkSynced()
		}
		if handler.Health != nil {
			handler.Health(f.describe(err))
		}
	}
	f.follow = func(ctx context.Context) error {
		if source.Informer != nil {
			return subscribe(ctx, source.Informer, store, report)
		}
		(&follower[T, V]{
			source: &source, store: store, report: report, relist: f.relist, retry: f.retry,
			lister:  lister[T, V]{source: &source, store: store, pageSize: firstPageSize},
			streams: source.isReal() && !source.Quiet,
		}).run(ctx)
		return nil
	}
	return f
}

// Run follows the Source until ctx ends. It returns an error only if an informer
// refuses the handler or delivers the wrong type.
func (f *Feed) Run(ctx context.Context) error {
	if err := f.state.Start(); err != nil {
		return err
	}
	defer f.state.Stop()
	return f.describe(f.follow(ctx))
}

// HasSynced reports whether the first list is complete and a watch has been tried.
// With no list, it reports whether a watch has opened. It is true by the time that
// Handler.Health first gets nil.
func (f *Feed) HasSynced() bool { return f.state.HasSynced() }

// Err is nil while the Feed runs and the Handler has been told the present state.
// It may call an informer's Err, which is the user's code: hold no lock.
func (f *Feed) Err() error {
	var problem error
	if f.informer != nil {
		problem = informer.Err(f.informer)
	}
	if last := f.lastErr.Load(); problem == nil && last != nil {
		problem = *last
	}
	return f.describe(f.state.Err(problem))
}

// Relist makes a Feed that has its own watch list again.
func (f *Feed) Relist() { signal(f.relist) }

// RetryNow ends the wait after a failure, for a caller who has seen the server work.
func (f *Feed) RetryNow() { signal(f.retry) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (f *Feed) describe(err error) error {
	if _, described := errors.AsType[sourceError](err); err == nil || described || f.what == "" {
		return err
	}
	return sourceError{fmt.Errorf("%s: %w", f.what, err)}
}

// A sourceError names its source already, as those of a shared watch do.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }
