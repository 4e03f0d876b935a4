package feed

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/backoff"
)

// errOutdated ends a watch, or keeps one from resuming, when we have reason to list.
var errOutdated = errors.New("a new list is needed")

// isOutdated reports whether err means that a watch cannot go on from our resource
// version, because we or the server found it too old or too new.
func isOutdated(err error) bool {
	return errors.Is(err, errOutdated) || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}

// How long a watch must have lasted for earlier failures to be forgiven, if it
// ends normally and if it ends in an error.
const (
	healthyAfter   = time.Second
	recoveredAfter = 30 * time.Second
)

// A pacer decides how long to wait between attempts.
type pacer struct {
	// optional says that the caller can do without the permission to watch, so a
	// refusal may last for ever.
	optional bool
	failures int
}

// next takes the outcome of an attempt, and returns zero unless it was a failure.
// resumed says that the attempt went on from the resource version of an earlier one.
func (p *pacer) next(resumed bool, lasted time.Duration, err error) time.Duration {
	if err == nil && lasted >= healthyAfter {
		p.failures = 0
		return 0
	}
	if lasted >= recoveredAfter {
		p.failures = 0
	}
	if resumed && isOutdated(err) {
		return 0 // usual after an outage, whose delays have already spread the fleet out
	}
	p.failures++
	if p.failures == 1 && (err == nil || isOutdated(err)) {
		return 0 // one early end is free
	}
	// The jitter is wide because a whole fleet loses its watches at once. The cap
	// bounds the time to notice that the server is back.
	policy := backoff.Policy{Initial: 500 * time.Millisecond, Max: 30 * time.Second, Jitter: 0.5}
	if p.optional && apierrors.IsForbidden(err) {
		policy.Initial, policy.Max = time.Second, 15*time.Minute
	}
	delay := policy.Delay(p.failures)
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok && seconds > 0 {
		delay += min(time.Duration(seconds)*time.Second, time.Minute)
	}
	return delay
}
