package queue

import (
	"sync"
	"time"

	"github.com/nodekit/nodekit/internal/index"
)

// Config is what a [Queue] needs. Every field is required.
type Config struct {
	// Rate limits all runs. RetryRate limits the runs of failing keys that fail again.
	Rate, RetryRate Rate
	// LoneAfter is how long a failing key must go without a change for the next
	// change to run it early.
	LoneAfter time.Duration
	// Now is called when a rule needs the time and the caller passed Untimed.
	Now func() Instant
}

// A Queue holds keys until it is their turn. Methods that take a key also take
// its hash, which the caller computes before it locks.
type Queue[K comparable] struct {
	records       index.Table[K, *record[K]]
	spares        spares[K]
	spareFailures *sync.Pool // of *failure, so that a retry allocates nothing
	timers        timers[K]
	lanes         lanes[K]
	running       list[K] // oldest first

	backingOff int    // records in that phase
	untried    int    // records of an initial list that have not finished a run
	readied    uint64 // times that a key joined the lanes

	latest                 Instant // the latest time that a rule has needed
	wakeAt                 Instant // no timer is due, and no token that a key waits for, before this
	runTokens, retryTokens bucket
	limited                [laneCount]bool // a rate limit applies to the keys of that lane
	config                 Config
}

// New returns an empty Queue.
func New[K comparable](config Config) Queue[K] {
	q := Queue[K]{config: config, wakeAt: Never, runTokens: newBucket(config.Rate), retryTokens: newBucket(config.RetryRate)}
	q.spareFailures = &sync.Pool{New: func() any { return new(failure) }}
	for l := range laneCount {
		q.limited[l] = q.runTokens.limits() || l.needsRetryToken() && q.retryTokens.limits()
	}
	return q
}

// resolve returns the true time for now, which may be Untimed.
func (q *Queue[K]) resolve(now Instant) Instant {
	if now == Untimed {
		now = q.config.Now()
	}
	q.latest = max(q.latest, now)
	return now
}

func (q *Queue[K]) find(hash uint64, key K) *record[K] {
	if entry := q.records.Find(hash, key); entry != nil {
		return entry.Value
	}
	return nil
}

func (q *Queue[K]) findOrCreate(hash uint64, key K) (r *record[K], created bool) {
	if entry := q.records.Find(hash, key); entry != nil {
		return entry.Value, false
	}
	r = q.spares.get()
	r.entry.Key, r.entry.Value, r.hash = key, r, hash
	r.addAt, r.leaveAt = Never, Never
	q.records.Insert(hash, &r.entry)
	return r, true
}

// enqueue puts a record that is not running at the end of a lane. The coming run
// replaces the retry or requeue that the last one scheduled. Their timer stays until
// the next reschedule, and does nothing if it rings.
func (q *Queue[K]) enqueue(r *record[K], to lane, now Instant) {
	if r.phase != queued {
		q.readied++
		r.since = now
	}
	if r.phase != resting {
		q.detach(r)
	}
	r.phase, r.leaveAt = queued, Never
	q.lanes.push(r, to)
	if q.limited[to] {
		q.wakeForTokens()
	}
}

// wakeForTokens brings wakeAt forward to the next token that a key waits for.
func (q *Queue[K]) wakeForTokens() {
	if !q.runTokens.hasToken(q.latest) && q.lanes.len > 0 {
		q.wakeAt = min(q.wakeAt, q.runTokens.tokenAt)
	}
	if !q.retryTokens.hasToken(q.latest) && q.lanes.needingToken() > 0 {
		q.wakeAt = min(q.wakeAt, q.retryTokens.tokenAt)
	}
}

// backOff has a resting or dropped record wait for its retry.
func (q *Queue[K]) backOff(r *record[K]) {
	r.phase, r.leaveAt = backingOff, r.failure.retryAt
	q.backingOff++
}

// detach takes a record out of its lane or its backoff. The caller gives it its
// next phase.
func (q *Queue[K]) detach(r *record[K]) {
	switch r.phase {
	case queued:
		q.lanes.remove(r)
	case backingOff:
		q.backingOff--
	}
}

// reschedule sets r's timer, or frees r if nothing is to come.
func (q *Queue[K]) reschedule(r *record[K]) {
	due := min(r.addAt, r.leaveAt)
	if due != Never || r.timer != 0 {
		q.timers.set(r, due)
		q.wakeAt = min(q.wakeAt, due)
	}
	if due == Never && r.phase == resting {
		q.records.Remove(r.hash, &r.entry)
		if q.spares.put(r) {
			q.records.Shrink()
		}
	}
}

func (q *Queue[K]) clearFailure(r *record[K]) {
	if r.failure != nil {
		*r.failure = failure{}
		q.spareFailures.Put(r.failure)
		r.failure = nil
	}
}

// startOver clears r's failures, including that of a run under way.
func (q *Queue[K]) startOver(r *record[K]) {
	q.clearFailure(r)
	r.obsolete = r.phase == running
}

func (q *Queue[K]) markTried(r *record[K]) {
	if r.untried {
		r.untried = false
		q.untried--
	}
}
