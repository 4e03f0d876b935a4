package condition

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// maxRetryAfter caps the pause that a server can ask for.
const maxRetryAfter = 5 * time.Minute

// serverTimeout is how long the API server works on a request, by default.
const serverTimeout = time.Minute

// A request is one patch. Without items it changes nothing, and reads the Node.
type request struct {
	sentAt   time.Time
	revision uint64
	items    []item
}

type item struct {
	record
	entry   *entry
	changed bool
}

// dueAt returns when the next request should go.
func (s *state) dueAt() time.Time {
	allowedAt := s.pace.readyAt(totalRate)
	switch {
	case s.outage.err != nil:
		return later(s.outage.retryAt, allowedAt)
	case s.stale && len(s.entries) > 0:
		return atOnce
	case s.urgent > s.stored:
		return allowedAt
	}
	wantedAt := s.heartbeatAt
	for _, e := range s.entries {
		if s.changed(e) {
			wantedAt = earlier(wantedAt, e.pace.readyAt(typeRate))
		}
		if e.drifted {
			wantedAt = earlier(wantedAt, e.fight.repairAt)
		}
	}
	return earlier(s.expectBy, later(wantedAt, allowedAt))
}

// flush lifts the limits of single types, and returns the revision to wait for.
func (s *state) flush() uint64 {
	s.urgent, s.replan = s.revision, s.replan || s.revision > s.stored
	return s.urgent
}

// begin returns the next request, which must be followed by succeed or fail.
func (s *state) begin(now time.Time) request {
	s.inFlight = true
	req := request{sentAt: now, revision: s.revision}
	if s.stale || !now.Before(s.expectBy) {
		return req
	}
	for _, e := range s.entries {
		if e.live() || s.changed(e) {
			req.items = append(req.items, item{recordOf(&e.Condition), e, s.changed(e)})
		}
	}
	// The server sorts the conditions that a patch names into the patch's order.
	slices.SortStableFunc(req.items, func(a, b item) int { return cmp.Compare(s.node.index(a.typ), s.node.index(b.typ)) })
	return req
}

func (s *state) succeed(req request, node *snapshot, now time.Time) {
	if len(req.items) > 0 {
		s.wrote(req)
		s.counts.successes++
		s.counts.lastSuccess = now
	}
	s.outage = outage{}
	s.believe(node, now)
	s.dropRemoved(now)
	s.end(now)
}

func (s *state) wrote(req request) {
	s.stored = req.revision
	s.pace.take(totalRate, req.sentAt)
	for _, it := range req.items {
		e := it.entry
		if it.changed {
			e.pace.take(typeRate, req.sentAt)
		}
		if e.drifted {
			s.counts.repairs++
		}
		e.written, e.drifted = it.record, false
	}
	s.heartbeatAt = never
	if s.heartbeat > 0 && slices.ContainsFunc(s.entries, (*entry).live) {
		jitter := time.Duration((rand.Float64() - 0.5) * 0.4 * float64(s.heartbeat)) // a fifth either way
		s.heartbeatAt = req.sentAt.Add(s.heartbeat).Add(jitter)
	}
}

func (s *state) fail(req request, err error, now time.Time) {
	s.counts.failures++
	s.pace.take(totalRate, req.sentAt)
	for _, it := range req.items {
		if it.changed {
			it.entry.written = record{} // it may have been stored, or may yet be
		}
		if it.status != "" {
			it.entry.landsBy = now.Add(serverTimeout)
		}
	}
	if apierrors.IsNotFound(err) {
		s.doubt()
	}
	seconds, _ := apierrors.SuggestsClientDelay(err)
	s.outage.err = err
	s.outage.failures++
	s.outage.notBefore = now.Add(min(time.Duration(seconds)*time.Second, maxRetryAfter))
	s.outage.retryAt = s.outage.notBefore.Add(s.retry.Delay(s.outage.failures))
	s.end(now)
}

func (s *state) end(now time.Time) {
	held := s.held
	s.inFlight, s.held, s.expectBy = false, nil, never
	if held != nil {
		s.observe(*held, now)
	}
}
