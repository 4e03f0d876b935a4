package listwatch

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodekit/nodekit/backoff"
)

// How long a watch must have lasted for earlier failures to be forgiven, if it
// ends normally and if it ends in an error.
const (
	healthyAfter   = time.Second
	recoveredAfter = 30 * time.Second
)

// A pacer decides how long to wait between attempts.
type pacer struct{ failures int }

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
	if resumed && isExpired(err) {
		return 0 // usual after an outage, whose delays have already spread the fleet out
	}
	p.failures++
	if p.failures == 1 && (err == nil || isExpired(err)) {
		return 0 // one early end is free
	}
	// The jitter is wide because a whole fleet loses its watches at once. At the
	// cap this makes two requests a minute.
	delay := backoff.Policy{Initial: 500 * time.Millisecond, Max: 40 * time.Second, Jitter: 0.5}.Delay(p.failures)
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok && seconds > 0 {
		delay += min(time.Duration(seconds)*time.Second, time.Minute)
	}
	return delay
}
