package workqueuectl

import (
	"time"

	"github.com/nodekit/nodekit/internal/index"
)

// A queue holds the rules for when each key runs. It has no lock, goroutine or
// clock: the Controller brings those.
type queue[K comparable] struct {
	records index.Table[K, *record[K]]
	spares  spares[K]
	timers  timers[K]

	fast, slow, running list[K]
	backingOff          int
	untried             int
	overtaken           int // how often in a row the slow lane was passed over

	stats stats
}

// The slow lane gets at least one turn in this many.
const slowLaneShare = 8

// A cause is why a key is added. Each one asks for more than those before it.
type cause uint8

const (
	noCause  cause = iota
	resynced       // take the slow lane
	listed         // and count towards HasSynced
	changed        // take the fast lane
	urgent         // and skip the backoff
	replaced       // and clear the failures, which were another object's
)

func (q *queue[K]) add(hash uint64, key K, why cause, now instant) {
	q.request(q.recordOf(hash, key), why, now)
}

func (q *queue[K]) addAt(hash uint64, key K, due instant) {
	if r := q.recordOf(hash, key); due < r.addAt {
		r.addAt = due
		q.reschedule(r)
	}
}

func (q *queue[K]) forget(hash uint64, key K) {
	r := q.find(hash, key)
	if r == nil {
		return
	}
	r.startOver()
	r.again, r.addAt, r.rerunAt = noCause, never, never
	if r.phase != running {
		q.markTried(r)
		q.move(r, resting)
	}
	q.reschedule(r)
}

// release queues the keys whose time has come.
func (q *queue[K]) release(now instant) {
	for q.timers.next() <= now {
		r := q.timers.first()
		if r.rerunAt <= now {
			q.enqueue(r, r.slow, now)
		}
		if r.addAt <= now {
			r.addAt = never
			q.request(r, changed, now)
			q.reschedule(r)
		}
	}
}

// take starts the run of the next key. The queue's depth must not be zero.
func (q *queue[K]) take(now instant) *record[K] {
	r := q.fast.first
	if q.slow.len > 0 {
		q.overtaken++
		if r == nil || q.overtaken == slowLaneShare {
			r, q.overtaken = q.slow.first, 0
		}
	}
	q.stats.queueTime.observe(now.since(r.since))
	q.move(r, running)
	r.since = now
	return r
}

// A verdict says what follows from a run.
type verdict struct {
	outcome outcome
	err     error
	dropped bool          // the failure is not to be retried
	delay   time.Duration // until the retry or requeue
}

// finish ends the run that take started.
func (q *queue[K]) finish(r *record[K], v *verdict, now instant) {
	q.stats.count(v, now.since(r.since))
	next, again := resting, r.again
	switch {
	case r.obsolete:
	case v.outcome == interrupted:
		again = max(again, changed)
	case v.err != nil && !v.dropped:
		q.stats.retries++
		next = backingOff
		r.failures, r.err, r.rerunAt = r.failures+1, v.err, now.add(v.delay)
	case v.outcome == requeued:
		r.failures, r.err, r.rerunAt = 0, nil, now.add(v.delay)
	default:
		r.failures, r.err = 0, nil
	}
	if v.outcome != interrupted || r.obsolete {
		q.markTried(r)
	}
	r.again, r.obsolete = noCause, false
	q.move(r, next)
	if again != noCause {
		q.request(r, again, now)
	}
	q.reschedule(r)
}

// depth returns how many keys are ready to run.
func (q *queue[K]) depth() int { return q.fast.len + q.slow.len }

// drained reports whether nothing is queued, running or to be retried.
func (q *queue[K]) drained() bool { return q.depth()+q.running.len+q.backingOff == 0 }

func (q *queue[K]) request(r *record[K], why cause, now instant) {
	if why == listed && !r.untried {
		r.untried = true
		q.untried++
	}
	if why == replaced {
		r.startOver()
	}
	switch {
	case r.phase == running:
		r.again = max(r.again, why)
	case r.phase == resting, r.phase == backingOff && why >= urgent:
		q.enqueue(r, why < changed, now)
	case r.slow && why >= changed:
		q.leave(r)
		r.slow = false
		q.enter(r)
	}
}

// enqueue makes r ready. The coming run replaces what the last one scheduled.
func (q *queue[K]) enqueue(r *record[K], slow bool, now instant) {
	q.stats.adds++
	r.slow, r.since, r.rerunAt = slow, now, never
	q.move(r, queued)
	if r.timer != 0 {
		q.reschedule(r)
	}
}

// reschedule sets r's timer, and lets r go if nothing is to come.
func (q *queue[K]) reschedule(r *record[K]) {
	due := min(r.addAt, r.rerunAt)
	q.timers.set(r, due)
	if due == never && r.phase == resting {
		q.records.Remove(r.hash, &r.entry)
		q.records.Shrink()
		q.spares.put(r)
	}
}

func (q *queue[K]) markTried(r *record[K]) {
	if r.untried {
		r.untried = false
		q.untried--
	}
}

func (q *queue[K]) move(r *record[K], to phase) {
	q.leave(r)
	r.phase = to
	q.enter(r)
}

func (q *queue[K]) enter(r *record[K]) {
	switch {
	case r.phase == resting:
	case r.phase == backingOff:
		q.backingOff++
	case r.phase == running:
		q.running.push(r)
	case r.slow:
		q.slow.push(r)
	default:
		q.fast.push(r)
	}
}

func (q *queue[K]) leave(r *record[K]) {
	switch {
	case r.phase == resting:
	case r.phase == backingOff:
		q.backingOff--
	case r.phase == running:
		q.running.remove(r)
	case r.slow:
		q.slow.remove(r)
	default:
		q.fast.remove(r)
	}
}

func (q *queue[K]) find(hash uint64, key K) *record[K] {
	if entry := q.records.Find(hash, key); entry != nil {
		return entry.Value
	}
	return nil
}

func (q *queue[K]) recordOf(hash uint64, key K) *record[K] {
	r := q.find(hash, key)
	if r == nil {
		r = q.spares.get()
		r.entry.Key, r.entry.Value, r.hash = key, r, hash
		r.addAt, r.rerunAt = never, never
		q.records.Insert(hash, &r.entry)
	}
	return r
}
