package backoff

import (
	"errors"
	"time"
)

// Permanent marks err as a failure that no retry can mend. [Backoff.Retry] and
// workqueuectl give up on it. The message and the chain of err are kept, and
// nil stays nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

// IsPermanent reports whether err, or an error that it wraps, came from [Permanent].
func IsPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// RetryAfter marks err as a failure to retry no sooner than d, even if that is
// more than the policy's Max. [Backoff.Retry] and workqueuectl honour it. The
// message and the chain of err are kept, and nil stays nil.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	if inner, ok := RetryDelay(err); ok {
		d = max(d, inner)
	}
	return retryAfterError{err, max(d, 0)}
}

// RetryDelay returns the delay that [RetryAfter] gave to err or to an error that
// it wraps.
func RetryDelay(err error) (time.Duration, bool) {
	marked, ok := errors.AsType[retryAfterError](err)
	return marked.delay, ok
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

type retryAfterError struct {
	error
	delay time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }
