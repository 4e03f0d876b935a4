package backoff

import (
	"errors"
	"slices"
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

// IsPermanent reports whether err came from [Permanent], or wraps only errors
// that are permanent. An error with several parts, such as one from errors.Join,
// is permanent only if all of them are, because a retry may mend the others.
func IsPermanent(err error) bool {
	if _, marked := err.(permanentError); marked { //nolint:errorlint // errors.As would accept any one part
		return true
	}
	parts := partsOf(err)
	return len(parts) > 0 && !slices.ContainsFunc(parts, func(part error) bool { return !IsPermanent(part) })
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
	if marked, ok := err.(retryAfterError); ok { //nolint:errorlint // the loop below visits the wrapped errors
		longest, found = marked.delay, true
	}
	for _, part := range partsOf(err) {
		if delay, ok := RetryDelay(part); ok {
			longest, found = max(longest, delay), true
		}
	}
	return longest, found
}

// partsOf returns the errors that err wraps directly.
func partsOf(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if aggregate, ok := err.(interface{ Errors() []error }); ok { // the Aggregate of k8s.io/apimachinery
		return aggregate.Errors()
	}
	if wrapped := errors.Unwrap(err); wrapped != nil {
		return []error{wrapped}
	}
	return nil
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

type retryAfterError struct {
	error
	delay time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }
