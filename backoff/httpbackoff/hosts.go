package httpbackoff

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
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
	// Key says which URLs share a delay; any failure then delays all of them.
	// Default: the failure decides, as the package's comment describes.
	Key func(*url.URL) string
	// Exempt selects requests that neither wait nor count, in addition to those
	// for Leases. Outside Wrap, the request has only a URL and a context.
	// Default: no others.
	Exempt func(*http.Request) bool
}

// Hosts keeps a delay for each host, or part of a host, that is failing. Make one with [New].
type Hosts struct {
	opts Options // with the defaults filled in
	seed maphash.Seed

	// Each of these has its own lock, and no two of those are held at once.
	records  *expiring.Map[key, record]
	waiting  lines // in Wrap
	sleeping lines // in SleepWithContext, which is told no URL and so has one line

	serial atomic.Uint64 // numbers the failures
}

const maxRecords = 100_000

// New returns Hosts that are all healthy.
func New(opts Options) (*Hosts, error) {
	if err := opts.Policy.Validate(); err != nil {
		return nil, fmt.Errorf("httpbackoff: %w", err)
	}
	opts.Policy = opts.Policy.WithDefaults(backoff.Policy{})
	opts.Clock = cmp.Or[clock.Clock](opts.Clock, clock.Real{})
	return &Hosts{opts: opts, seed: maphash.MakeSeed(), records: expiring.New[key](expiring.Options[record]{
		Clock:    opts.Clock,
		Expiry:   func(r record) expiring.Instant { return r.expiry(&opts.Policy) },
		Lifetime: opts.Policy.ResetAfter,
		MaxKeys:  maxRecords,
	})}, nil
}

func (h *Hosts) ignores(u *url.URL) bool { return u == nil || h.opts.Policy.Disabled || isLease(u) }

func (h *Hosts) hostKey(u *url.URL) key {
	if h.opts.Key != nil {
		return key{host: h.opts.Key(u)}
	}
	return hostKey(u)
}

func (h *Hosts) partKey(host key, r route) key {
	host.part = maphash.Comparable(h.seed, r) | 1 // never 0, which is the whole host
	return host
}

// visitRecords calls visit for each record that applies to a request, the host's first.
func (h *Hosts) visitRecords(method string, u *url.URL, visit func(key, record)) {
	if u == nil || h.records.Vacant() { // usually nothing is failing
		return
	}
	host := h.hostKey(u)
	hostRecord, found := h.records.Get(host)
	if !found {
		return
	}
	visit(host, hostRecord)
	if hostRecord.partsExpiry == 0 {
		return
	}
	r := parseRoute(method, u.Path)
	for _, part := range [...]key{h.partKey(host, r.wholeAPI()), h.partKey(host, r)} {
		if partRecord, found := h.records.Get(part); found {
			visit(part, partRecord)
		}
	}
}

// fail records the failure of a request that began when h.serial was lastSerial.
func (h *Hosts) fail(method string, u *url.URL, lastSerial uint64, f failure) {
	policy, host, r := &h.opts.Policy, h.hostKey(u), parseRoute(method, u.Path)
	a := attempt{lastSerial, h.serial.Add(1), h.records.Now(), f.retryAfter(h.opts.Clock.Now)}
	raise := func(old record) record { return old.afterFailure(policy, a) }

	scope, suspicious := f.scope(r)
	if scope == scopeHost || h.opts.Key != nil {
		h.records.Update(host, raise)
		return
	}
	var suspect uint64
	if suspicious {
		suspect = h.partKey(host, r.target()).part
	}
	if scope == scopeAPI {
		r = r.wholeAPI()
	}
	partExpiry := h.records.Update(h.partKey(host, r), raise).expiry(policy)
	h.records.Update(host, func(old record) record { return old.afterPartFailure(policy, a, partExpiry, suspect) })
}

// succeed clears the delays that apply to a request, and wakes those who wait for them.
func (h *Hosts) succeed(method string, u *url.URL) {
	h.visitRecords(method, u, func(k key, r record) {
		if !r.isCleared() {
			now := h.records.Now()
			h.records.Delete(k, func(r *record) bool { return r.clear(now) })
		}
	})
}

// remaining returns how long a request that arrives now is held.
func (h *Hosts) remaining(method string, u *url.URL) (left time.Duration) {
	h.visitRecords(method, u, func(_ key, r record) {
		left = max(left, r.heldUntil(expiring.Never)-h.records.Now())
	})
	return left
}

// wait holds a request until none of its records does.
func (h *Hosts) wait(ctx context.Context, method string, u *url.URL) error {
	limit := expiring.Never
	for {
		holder, held := key{}, false
		h.visitRecords(method, u, func(k key, r record) {
			if !held && r.heldUntil(limit) > h.records.Now() {
				holder, held = k, true
			}
		})
		if !held {
			return nil
		}
		limit = min(limit, expiring.Add(h.records.Now(), h.opts.Policy.Max))
		if err := h.waitInLine(ctx, holder, limit); err != nil {
			return err
		}
	}
}

func (h *Hosts) waitInLine(ctx context.Context, k key, limit expiring.Instant) error {
	place := h.waiting.join(k, h.records.Now())
	defer h.waiting.leave(k)
	if err := place.takeTurn(ctx); err != nil {
		return err
	}
	defer place.endTurn()

	var r record
	err := h.records.Wait(ctx, k, func(expiring.Instant) expiring.Instant {
		r, _ = h.records.Get(k)
		return max(r.heldUntil(limit), place.earliestDeparture())
	})
	if err == nil {
		place.depart(h.records.Now(), r.failures > 0)
	}
	return err
}
