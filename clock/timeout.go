package clock

import (
	"context"
	"errors"
	"time"
)

// WithTimeout is context.WithTimeout on c: once d has passed there, the context
// ends with context.DeadlineExceeded.
//
// On any clock but [Real] the context's Deadline method reports only the
// parent's, because dialers and rate limiters compare it with the system's time.
func WithTimeout(ctx context.Context, c Clock, d time.Duration) (context.Context, context.CancelFunc) {
	if _, isReal := c.(Real); isReal {
		return context.WithTimeout(ctx, d)
	}
	inner, cancel := context.WithCancelCause(ctx)
	timeout := &timeoutContext{Context: inner, done: make(chan struct{})}
	disarm := at(c, c.Now().Add(d), func() { cancel(context.DeadlineExceeded) })
	context.AfterFunc(inner, func() {
		disarm()
		close(timeout.done)
	})
	if inner.Err() != nil {
		<-timeout.done
	}
	return timeout, func() {
		cancel(nil)
		<-timeout.done
	}
}

// timeoutContext has a channel of its own so that derived contexts ask its Err.
// With the inner one they would attach to the inner context and report Canceled.
type timeoutContext struct {
	context.Context
	done chan struct{}
}

func (t *timeoutContext) Done() <-chan struct{} { return t.done }

func (t *timeoutContext) Err() error {
	err := t.Context.Err()
	if err == nil {
		return nil
	}
	<-t.done
	if errors.Is(context.Cause(t.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}
