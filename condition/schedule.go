package condition

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nodekit/nodekit/backoff"
)

// A schedule decides which request goes next, and when. It knows nothing of the watch.
type schedule struct {
	heartbeat time.Duration
	retry     backoff.Policy

	types       []*progress
	requests    uint64 // how many have begun, which is the number of the last
	inFlight    bool
	pace        bucket // of all requests together
	heartbeatAt time.Time

	outage outage
	search *search // nil unless one is going on
	// The refused types share one backoff and take turns, so that many of them cost
	// the server no more than one does.
	refusals       int
	retryRefusedAt time.Time

	counts counts
}

// An outage is a run of requests that failed for no fault of a single type.
type outage struct {
	err       error // the last; nil if there is no outage
	failures  int
	retryAt   time.Time
	notBefore time.Time // as the server asked
}

// A search finds out why the server has refused a write. It sends an empty patch
// first: if that is refused too, as it is without permission, no type is to blame.
// Then it writes the types in ever smaller groups, until each is stored or refused.
type search struct {
	err         error
	takesOthers bool // the empty patch has succeeded
	groups      [][]*progress
}

type counts struct {
	successes, failures, repairs uint64
	lastSuccess                  time.Time
}

// A purpose says why a request is made.
type purpose uint8

const (
	readNode     purpose = iota
	writeAll             // every type but the refused ones
	writeGroup           // the next group of a search
	writeRefused         // one refused type
)

// A request is one patch. Without items it changes nothing, and reads the Node.
type request struct {
	number  uint64
	purpose purpose
	sentAt  time.Time
	items   []item
}

type item struct {
	record
	progress *progress
}

func (s *schedule) add(e *entry) { s.types = append(s.types, &progress{wanted: e}) }

func (s *schedule) forget(e *entry) {
	i := slices.IndexFunc(s.types, func(p *progress) bool { return p.wanted == e })
	s.types[i].forgotten = true
	s.types = slices.Delete(s.types, i, i+1)
	if len(s.types) == 0 {
		s.heartbeatAt = never
	}
}

// dueAt returns when the next request should go. readAt is when the Node must be read.
func (s *schedule) dueAt(readAt time.Time) time.Time {
	allowedAt := s.pace.readyAt(totalRate)
	switch {
	case s.outage.err != nil:
		return later(s.outage.retryAt, allowedAt)
	case s.search != nil:
		return allowedAt
	}
	_, refusedAt := s.nextRefused()
	return earlier(readAt, later(earlier(s.writeAllAt(), refusedAt), allowedAt))
}

// writeAllAt returns when the types that are not refused need a write.
func (s *schedule) writeAllAt() time.Time {
	priorityAt, routineAt := never, s.heartbeatAt
	for _, p := range s.types {
		if p.refusal != nil {
			continue
		}
		priorityAt = earlier(priorityAt, p.priorityAt())
		if p.wanted.unsent == textChange {
			routineAt = earlier(routineAt, p.pace.textReadyAt())
		}
	}
	return earlier(priorityAt, later(routineAt, s.pace.readyAt(routineRate)))
}

// nextRefused returns the refused type to try next, and when. One with a new status
// need not wait for the backoff, since the server may take that status.
func (s *schedule) nextRefused() (next *progress, at time.Time) {
	at = never
	for _, p := range s.types {
		if p.refusal == nil {
			continue
		}
		if due := earlier(p.priorityAt(), s.retryRefusedAt); next == nil || due.Before(at) || due.Equal(at) && p.sentIn < next.sentIn {
			next, at = p, due
		}
	}
	return next, at
}

// choose returns the types that the next write would carry.
func (s *schedule) choose() (purpose, []*progress) {
	if s.search != nil {
		if !s.search.takesOthers {
			return readNode, nil
		}
		return writeGroup, slices.DeleteFunc(slices.Clone(s.search.groups[0]), func(p *progress) bool { return !p.writable() })
	}
	if p, at := s.nextRefused(); s.outage.err == nil && at.Before(s.writeAllAt()) {
		return writeRefused, []*progress{p}
	}
	return writeAll, slices.DeleteFunc(slices.Clone(s.types), func(p *progress) bool { return !p.writable() || p.refusal != nil })
}

// begin returns a request for what choose has chosen. succeed or fail must follow.
func (s *schedule) begin(why purpose, types []*progress, now time.Time) request {
	s.requests++
	s.inFlight = true
	req := request{number: s.requests, purpose: why, sentAt: now}
	for _, p := range types {
		req.items = append(req.items, item{p.send(req.number, now), p})
	}
	if why != readNode {
		s.pace.take(totalRate, now)
	}
	return req
}

// flush lifts the limits of the types that are pending, and returns what to wait for.
func (s *schedule) flush() (tickets []ticket) {
	for _, p := range s.types {
		switch {
		case s.inFlight && p.sentIn == s.requests && p.wanted.unsent == noChange:
			tickets = append(tickets, ticket{p, s.requests})
		case p.pending() || p.wanted.awaitsNode():
			p.urgent = p.pending()
			tickets = append(tickets, ticket{p, s.requests + 1})
		}
	}
	return tickets
}

// nextHeartbeat returns when the heartbeat after one at that time is due.
func (s *schedule) nextHeartbeat(after time.Time) time.Time {
	if s.heartbeat < 0 || len(s.types) == 0 {
		return never
	}
	jitter := time.Duration((rand.Float64() - 0.5) * 0.4 * float64(s.heartbeat)) // a fifth either way
	return after.Add(s.heartbeat).Add(jitter)
}

// retryNow ends the backoff of an outage, but not the pause that the server asked for.
func (s *schedule) retryNow() { s.outage.retryAt = s.outage.notBefore }
