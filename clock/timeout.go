package clock

import (
	"context"
	"errors"
	"sync"
	"time"
)

// WithTimeout is context.WithTimeout on c: once d has passed there, the context
// ends with context.DeadlineExceeded.
//
// On any clock but [Real] the context's Deadline method reports only the
// parent's, because dialers and rate limiters compare it with the system's time.
func WithTimeout(ctx context.Context, c Clock, d time.Duration) (context.Context, context.CancelFunc) {
	if isReal(c) {
		return context.WithTimeout(ctx, d)
	}
	inner, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	end := sync.OnceFunc(func() { close(done) })
	disarm := sync.OnceFunc(at(c, c.Now().Add(d), func() {
		cancel(context.DeadlineExceeded)
		end()
	}))
	release := func() {
		cancel(nil)
		end()
		disarm()
	}
	if inner.Err() != nil {
		release()
	} else {
		context.AfterFunc(inner, release)
	}
	return &timeoutContext{inner, done, end}, release
}

// timeoutContext has a Done channel of its own, which makes derived contexts call
// its Err. If it returned the inner context's channel, they would attach to that
// context and report Canceled in place of DeadlineExceeded.
type timeoutContext struct {
	context.Context
	done chan struct{}
	end  func() // closes done
}

func (t *timeoutContext) Done() <-chan struct{} { return t.done }

func (t *timeoutContext) Err() error {
	err := t.Context.Err()
	if err == nil {
		return nil
	}
	t.end()
	if errors.Is(context.Cause(t.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}
