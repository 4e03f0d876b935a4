package httpbackoff

import (
	"math"
	"slices"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/internal/expiring"
)

// A host counts as failing once this many of its targets have failed with no success between.
const suspectsInOutage = 3

// A record is the state of one key; the zero record is healthy. Its methods take a
// complete policy.
type record struct {
	failures  int
	raisedBy  uint64 // the serial number of the last failure that raised the delay
	failedAt  expiring.Instant
	freeAt    expiring.Instant // by the policy
	notBefore expiring.Instant // by Retry-After

	// A host has a record for as long as any of its parts has one, so that requests to
	// other hosts need not look for theirs.
	partsExpiry expiring.Instant
	suspects    [suspectsInOutage]uint64 // the targets that failed since the last success; 0 is a free place
}

// An attempt is a request that has failed.
type attempt struct {
	lastSerial uint64 // of the failures that were known when it began
	serial     uint64 // of its own failure
	failedAt   expiring.Instant
	retryAfter time.Duration
}

// unknownStart is the lastSerial of a request whose start we did not see. Its failure always counts.
const unknownStart = math.MaxUint64

// afterFailure raises the delay, unless another failure did so while a was in flight.
func (r record) afterFailure(p *backoff.Policy, a attempt) record {
	if a.failedAt-r.failedAt > p.ResetAfter {
		r.failures = 0
	}
	if r.raisedBy <= a.lastSerial {
		r.failures = min(r.failures, math.MaxInt-1) + 1
		r.raisedBy, r.failedAt = a.serial, a.failedAt
		r.freeAt = expiring.Add(a.failedAt, p.Delay(r.failures))
	}
	if a.retryAfter > 0 {
		r.notBefore = max(r.notBefore, expiring.Add(a.failedAt, a.retryAfter))
	}
	return r
}

// afterPartFailure is a host's record after a failure of one of its parts, whose record
// expires at partExpiry. suspect is the target that failed, or 0 if the failure says
// nothing of the host.
func (r record) afterPartFailure(p *backoff.Policy, a attempt, partExpiry expiring.Instant, suspect uint64) record {
	if a.failedAt > r.partsExpiry {
		clear(r.suspects[:])
	}
	r.partsExpiry = max(r.partsExpiry, partExpiry)
	if suspect == 0 {
		return r
	}
	if free := slices.Index(r.suspects[:], 0); free >= 0 && !slices.Contains(r.suspects[:], suspect) {
		r.suspects[free] = suspect
	}
	if slices.Contains(r.suspects[:], 0) {
		return r
	}
	a.retryAfter = 0 // that was said of the part
	return r.afterFailure(p, a)
}

// isCleared reports whether a success would change nothing.
func (r record) isCleared() bool { return r.failures == 0 && r.suspects[0] == 0 }

// clear ends the delay, and reports whether the record is still needed. A Retry-After
// stays, since only a request that is older can succeed before it has passed.
func (r *record) clear(now expiring.Instant) (needed bool) {
	r.failures, r.freeAt = 0, min(r.freeAt, now)
	clear(r.suspects[:])
	return r.notBefore > now || r.partsExpiry > now
}

// heldUntil returns when a request may go that follows the policy no later than limit.
func (r record) heldUntil(limit expiring.Instant) expiring.Instant {
	return max(min(r.freeAt, limit), r.notBefore)
}

func (r record) expiry(p *backoff.Policy) expiring.Instant {
	return max(expiring.Add(r.failedAt, p.ResetAfter), r.notBefore, r.partsExpiry)
}
