package httpbackoff

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/expiring"
)

// Options configure [Hosts].
type Options struct {
	// Policy gives the delays. Default: see [backoff.Policy].
	Policy backoff.Policy
	// Clock tells the time. Default: the real one.
	Clock clock.Clock
	// Key says which URLs share a delay. Default: those with one host and port.
	Key func(*url.URL) string
	// Exempt selects requests that neither wait nor count, in addition to those
	// for Leases. Outside Wrap, the request has only a URL and a context.
	// Default: no others.
	Exempt func(*http.Request) bool
}

// Hosts keeps a delay for each host that is failing. Make one with [New].
type Hosts struct {
	opts     Options
	failing  *expiring.Map[key, host]
	raises   atomic.Uint64 // numbers the failures that raised a delay
	sleepers atomic.Int64  // in SleepWithContext
}

// A host is the state of one key; the zero host is healthy.
type host struct {
	failures  int
	raise     uint64 // the number of the last failure that raised the delay
	failedAt  expiring.Instant
	freeAt    expiring.Instant // by the policy
	notBefore expiring.Instant // by Retry-After
}

const maxHosts = 100_000

// New returns Hosts that are all healthy.
func New(opts Options) (*Hosts, error) {
	if err := opts.Policy.Validate(); err != nil {
		return nil, fmt.Errorf("httpbackoff: %w", err)
	}
	opts.Policy = opts.Policy.WithDefaults(backoff.Policy{})
	opts.Clock = cmp.Or[clock.Clock](opts.Clock, clock.Real{})
	expiry := func(s host) expiring.Instant {
		return max(expiring.Add(s.failedAt, opts.Policy.ResetAfter), s.notBefore)
	}
	return &Hosts{opts: opts, failing: expiring.New[key](expiring.Options[host]{
		Clock:    opts.Clock,
		Expiry:   expiry,
		Lifetime: opts.Policy.ResetAfter,
		MaxKeys:  maxHosts,
	})}, nil
}

// unknownStart stands for the count of raises at a request's start, where we did
// not see that. Its failure always counts.
const unknownStart = math.MaxUint64

// fail records the failure of a request that began after that many raises.
func (h *Hosts) fail(u *url.URL, raisesAtStart uint64, retryAfter time.Duration) {
	now := h.failing.Now()
	h.failing.Update(h.keyOf(u), func(s host) host {
		if now-s.failedAt > h.opts.Policy.ResetAfter {
			s.failures = 0
		}
		if s.raise <= raisesAtStart {
			s.failures = min(s.failures, math.MaxInt-1) + 1
			s.raise, s.failedAt = h.raises.Add(1), now
			s.freeAt = expiring.Add(now, h.opts.Policy.Delay(s.failures))
		}
		if retryAfter > 0 {
			s.notBefore = max(s.notBefore, expiring.Add(now, retryAfter))
		}
		return s
	})
}

// succeed clears a host's delay. A Retry-After stays, since only a request that is
// older can succeed before it has passed.
func (h *Hosts) succeed(u *url.URL) {
	if _, failing := h.find(u); !failing {
		return
	}
	now := h.failing.Now()
	h.failing.Delete(h.keyOf(u), func(s *host) (keep bool) {
		s.failures, s.freeAt = 0, min(s.freeAt, now)
		return s.notBefore > now
	})
}

// find spares most requests the key and the lock, since no host is failing.
func (h *Hosts) find(u *url.URL) (s host, failing bool) {
	if u == nil || h.failing.Vacant() {
		return host{}, false
	}
	return h.failing.Get(h.keyOf(u))
}

func (h *Hosts) remaining(u *url.URL) time.Duration {
	s, failing := h.find(u)
	if !failing {
		return 0
	}
	return max(max(s.freeAt, s.notBefore)-h.failing.Now(), 0)
}

// wait holds a request until its host is free.
func (h *Hosts) wait(ctx context.Context, u *url.URL) error {
	if h.remaining(u) == 0 {
		return nil
	}
	k, limit := h.keyOf(u), expiring.Add(h.failing.Now(), h.opts.Policy.Max)
	var free, leave expiring.Instant
	var delay time.Duration
	return h.failing.Wait(ctx, k, func(now expiring.Instant, alone bool) expiring.Instant {
		next := min(free, now) // if the host was cleared
		if s, failing := h.failing.Get(k); failing {
			next = max(min(s.freeAt, limit), s.notBefore)
			delay = max(s.freeAt, s.notBefore) - s.failedAt
		}
		if next != free {
			free, leave = next, next
			if !alone {
				leave = expiring.Add(free, stagger(delay))
			}
		}
		return leave
	})
}

// stagger keeps requests that waited together from arriving together.
func stagger(delay time.Duration) time.Duration {
	return 1 + rand.N(1+min(delay/2, time.Second))
}
