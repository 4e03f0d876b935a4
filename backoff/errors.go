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
	return retryAfterError{err, max(d, 0)}
}

// RetryDelay returns the longest delay that [RetryAfter] gave to err or to the
// errors that it wraps.
func RetryDelay(err error) (longest time.Duration, found bool) {
	if marked, ok := errors.AsType[retryAfterError](err); ok {
		longest, found = marked.delay, true
		for _, cause := range causes(err) {
			delay, _ := RetryDelay(cause)
			longest = max(longest, delay)
		}
	}
	return longest, found
}

func causes(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	return []error{errors.Unwrap(err)}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

type retryAfterError struct {
	error
	delay time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }
