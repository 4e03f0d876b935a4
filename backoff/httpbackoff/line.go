package httpbackoff

import (
	"context"
	"sync"
	"time"

	"github.com/nodekit/nodekit/internal/expiring"
)

const (
	// slowestGap is the time between two departures from a line, at first.
	slowestGap = 100 * time.Millisecond
	// The pace grows by its first value over this many departures with no failure.
	departuresPerStep = 50
	// After this long without a departure, the pace starts over.
	idleLine = time.Second
)

// A line lets the requests that wait for one key out one at a time, in order. They have
// passed their client's rate limiter already, so nothing else would keep them from
// reaching the server all at once.
type line struct {
	// lines.mu guards these two.
	members     int
	lastArrival expiring.Instant

	// turn holds a value while a member is at the front, and guards the fields after it.
	turn          chan struct{}
	lastDeparture expiring.Instant
	departures    int // since the last failure
}

// A place is one request's membership of a line.
type place struct {
	line       *line
	arrivalGap time.Duration // since the member before it joined
}

// takeTurn waits until the members that asked earlier have left. After a nil error the
// caller must call endTurn.
func (p place) takeTurn(ctx context.Context) error {
	select {
	case p.line.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p place) endTurn() { <-p.line.turn }

// earliestDeparture applies the pace. It grows while nothing fails, but not beyond twice
// the pace at which the members arrived, which is what their client's rate limit allows.
func (p place) earliestDeparture() expiring.Instant {
	gap := slowestGap * departuresPerStep / time.Duration(departuresPerStep+p.line.departures)
	return expiring.Add(p.line.lastDeparture, max(gap, min(p.arrivalGap/2, slowestGap)))
}

// depart notes that the request goes out now, to a server that is still failing or not.
func (p place) depart(now expiring.Instant, failing bool) {
	p.line.departures++
	if failing || now > expiring.Add(p.line.lastDeparture, idleLine) {
		p.line.departures = 0
	}
	p.line.lastDeparture = now
}

// lines has the line of each key for which a request waits. mu guards byKey.
type lines struct {
	mu    sync.Mutex
	byKey map[key]*line
}

func (ls *lines) join(k key, now expiring.Instant) place {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey == nil {
		ls.byKey = map[key]*line{}
	}
	l := ls.byKey[k]
	if l == nil {
		l = &line{turn: make(chan struct{}, 1), lastArrival: now, lastDeparture: -expiring.Never}
		ls.byKey[k] = l
	}
	p := place{l, now - l.lastArrival}
	l.members++
	l.lastArrival = now
	return p
}

func (ls *lines) leave(k key) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byKey[k]
	if l.members--; l.members == 0 {
		delete(ls.byKey, k)
	}
	if len(ls.byKey) == 0 {
		ls.byKey = nil // a Go map never shrinks
	}
}
