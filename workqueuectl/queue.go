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

	lanes      [2]list[K]
	running    list[K]
	backingOff int
	untried    int
	overtaken  int // how often in a row the slow lane was passed over

	stats stats
}

// The slow lane gets at least one turn in this many.
const slowLaneShare = 8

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
		q.rest(r)
	}
	q.reschedule(r)
}

// release queues the keys whose time has come.
func (q *queue[K]) release(now instant) {
	q.timers.fire(now, func(r *record[K]) {
		if r.rerunAt <= now {
			q.rest(r)
			q.enqueue(r, now)
		}
		if r.addAt <= now {
			r.addAt = never
			q.request(r, changed, now)
		}
		q.reschedule(r)
	})
}

// take starts the run of the next key. The queue's depth must not be zero.
func (q *queue[K]) take(now instant) *record[K] {
	from := &q.lanes[fast]
	if q.lanes[slow].len > 0 {
		if q.overtaken++; from.len == 0 || q.overtaken == slowLaneShare {
			from, q.overtaken = &q.lanes[slow], 0
		}
	}
	r := from.first
	from.remove(r)
	q.running.push(r)
	q.stats.queueTime.observe(r.since, now)
	r.phase, r.since = running, now
	return r
}

// A verdict says what follows from a run.
type verdict struct {
	outcome outcome
	err     error
	dropped bool          // the failure is not to be retried
	delay   time.Duration // until the retry or requeue
}

// finish ends the run that take started. Only a verdict with a delay needs the
// true time.
func (q *queue[K]) finish(r *record[K], v *verdict, now instant) {
	q.stats.results[v.outcome]++
	q.stats.workTime.observe(r.since, now)
	q.running.remove(r)
	r.phase = resting
	switch {
	case r.obsolete:
	case v.outcome == interrupted:
		q.enqueue(r, now)
		return
	case v.err == nil || v.dropped:
		r.failures, r.err = 0, nil
	default:
		r.failures, r.err, r.phase = r.failures+1, v.err, backingOff
		q.backingOff++
		q.stats.retries++
	}
	if v.dropped {
		q.stats.drops++
	}
	if v.delay > 0 && !r.obsolete {
		r.rerunAt = now.add(v.delay)
	}
	q.markTried(r)
	again := r.again
	r.again, r.obsolete, r.overdue = noCause, false, false
	if again != noCause {
		q.request(r, again, now)
	}
	q.reschedule(r)
}

// depth returns how many keys are ready to run.
func (q *queue[K]) depth() int { return q.lanes[fast].len + q.lanes[slow].len }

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
	case r.phase == resting:
		r.lane = why.lane()
		q.enqueue(r, now)
	case r.phase == running:
		r.again = max(r.again, why)
	case why < changed:
	case r.phase == queued && r.lane == slow:
		q.lanes[slow].remove(r)
		r.lane = fast
		q.lanes[fast].push(r)
	case r.phase == backingOff:
		r.lane = fast
		if why >= urgent {
			q.rest(r)
			q.enqueue(r, now)
		}
	}
}

// enqueue makes a resting record ready. The coming run replaces what the last
// one scheduled.
func (q *queue[K]) enqueue(r *record[K], now instant) {
	q.stats.adds++
	r.phase, r.since, r.rerunAt = queued, now, never
	q.lanes[r.lane].push(r)
	if r.timer != 0 {
		q.timers.set(r, r.addAt)
	}
}

// rest takes a record that is not running out of its lane or its backoff.
func (q *queue[K]) rest(r *record[K]) {
	switch r.phase {
	case queued:
		q.lanes[r.lane].remove(r)
	case backingOff:
		q.backingOff--
	}
	r.phase = resting
}

// reschedule sets r's timer, and lets r go if nothing is to come.
func (q *queue[K]) reschedule(r *record[K]) {
	due := min(r.addAt, r.rerunAt)
	if due != never || r.timer != 0 {
		q.timers.set(r, due)
	}
	if due == never && r.phase == resting {
		q.records.Remove(r.hash, &r.entry)
		if q.spares.put(r) {
			q.records.Shrink()
		}
	}
}

func (q *queue[K]) markTried(r *record[K]) {
	if r.untried {
		r.untried = false
		q.untried--
	}
}

func (q *queue[K]) find(hash uint64, key K) *record[K] {
	if entry := q.records.Find(hash, key); entry != nil {
		return entry.Value
	}
	return nil
}

func (q *queue[K]) recordOf(hash uint64, key K) *record[K] {
	if entry := q.records.Find(hash, key); entry != nil {
		return entry.Value
	}
	r := q.spares.get()
	r.entry.Key, r.entry.Value, r.hash = key, r, hash
	r.addAt, r.rerunAt = never, never
	q.records.Insert(hash, &r.entry)
	return r
}
