package nodekit

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodekit/nodekit/internal/panics"
)

// A task is a call of the user's code in the background.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

func start(ctx context.Context, run func(context.Context) error) *task {
	ctx, cancel := context.WithCancel(ctx)
	t := &task{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		t.err = <-panics.Go(func() error { return run(ctx) })
		if panicked, ok := errors.AsType[panics.Error](t.err); ok {
			t.err = fmt.Errorf("%w\n%s", t.err, panicked.Stack)
		}
	}()
	return t
}

// wait reports whether the task has ended, after waiting for that until ctx ends.
func (t *task) wait(ctx context.Context) bool {
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	return t.ended()
}

func (t *task) ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}
