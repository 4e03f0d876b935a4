package queue

import "time"

// ownWriteWindow is how long after a failing run an event may still be the echo
// of a write that the handler made.
const ownWriteWindow = time.Second

// A Run is a key that [Queue.Take] has handed out. The zero Run is none.
type Run[K comparable] struct {
	record *record[K]

	// Attempt counts this run and the failures in a row before it. A drop starts
	// it again. Streak is the same, but goes on across drops.
	Attempt, Streak int
}

// Active reports whether the run was taken and is not finished.
func (run *Run[K]) Active() bool { return run.record != nil }

// Key returns the key. It is the one method that needs no lock.
func (run *Run[K]) Key() K { return run.record.entry.Key }

// Began returns when the run began, which may be Untimed.
func (run *Run[K]) Began() Instant { return run.record.since }

// Obsolete reports whether the key was forgotten or replaced during the run.
func (run *Run[K]) Obsolete() bool { return run.record.obsolete }

// Ready reports whether Take has a key to give.
func (q *Queue[K]) Ready() bool {
	return q.lanes.len > 0 && q.runTokens.tokenAt <= q.latest &&
		(q.retryTokens.tokenAt <= q.latest || q.lanes.len > q.lanes.needingToken())
}

// NextWake returns when to call Advance, or Never. It may be sooner than need be.
func (q *Queue[K]) NextWake() Instant { return q.wakeAt }

// Take starts the run of the next key, and returns when that key was queued.
// The queue must be Ready.
func (q *Queue[K]) Take(run *Run[K], now Instant) (queuedAt Instant) {
	from := fast
	if q.lanes.lists[fast].len < q.lanes.len {
		from = q.lanes.choose(q.retryTokens.hasToken(q.latest))
	}
	r := q.lanes.lists[from].first
	q.lanes.remove(r)
	if q.limited[r.lane] {
		now = q.resolve(now)
		q.runTokens.take(q.latest)
		if r.lane.needsRetryToken() {
			q.retryTokens.take(q.latest)
		}
		q.wakeForTokens()
	}
	run.record, run.Attempt, run.Streak = r, 1, 1
	if f := r.failure; f != nil {
		run.Attempt, run.Streak = f.attempts+1, f.streak+1
	}
	q.running.push(r)
	queuedAt, r.since, r.phase = r.since, now, running
	return queuedAt
}

// A Verdict says what follows from a run. The zero Verdict is a plain success.
type Verdict struct {
	// Err is why the run failed.
	Err error
	// Delay is the time until the requeue of a success, or the backoff of a failure.
	Delay time.Duration
	// MinDelay is the part of the backoff that a lone change cannot cut short.
	MinDelay time.Duration
	// Drop gives the failure no retry, unless the key is added again.
	Drop bool
	// Interrupted puts the key back as if it had not run.
	Interrupted bool
}

// Finish ends a run. It reports whether it scheduled a retry of that run.
func (q *Queue[K]) Finish(run *Run[K], v *Verdict, now Instant) (retrying bool) {
	r := run.record
	run.record = nil
	q.running.remove(r)
	r.phase = resting
	if (r.lane == early || r.lane == retries) && v.Err == nil {
		q.retryTokens.giveBack()
		if r.lane == early {
			q.lanes.earlyRunSucceeded()
		}
	}
	switch {
	case r.obsolete:
	case v.Interrupted:
		q.enqueue(r, r.lane, now)
		return false
	case v.Err != nil:
		now = q.resolve(now)
		q.fail(r, v, now)
		retrying = !v.Drop
	case v.Delay > 0:
		q.clearFailure(r)
		r.leaveAt = q.resolve(now).Add(v.Delay)
	case r.failure != nil:
		q.clearFailure(r)
	}
	q.markTried(r)
	again := r.again
	r.again, r.obsolete, r.reported = noCause, false, false
	if again != noCause {
		q.request(r, again, now)
	}
	q.reschedule(r)
	return retrying
}

func (q *Queue[K]) fail(r *record[K], v *Verdict, now Instant) {
	if r.failure == nil {
		r.failure, _ = q.spareFailures.Get().(*failure)
	}
	f := r.failure
	f.attempts, f.streak, f.err = f.attempts+1, f.streak+1, v.Err
	f.retryAt, f.retryLane = now.Add(v.Delay), retries
	f.notBefore, f.ownUntil = now.Add(v.MinDelay), now.Add(ownWriteWindow)

	// The changes during a run are not counted, so a long run would look like a
	// pause in a steady stream. Give the stream time to show itself again.
	if streamWasOn := f.loneFrom > min(r.since, now); streamWasOn && r.again >= Changed {
		f.loneFrom = max(f.loneFrom, f.ownUntil.Add(ownWriteWindow))
	}

	if v.Drop {
		f.attempts, f.err = 0, nil
		r.phase, r.leaveAt = dropped, f.ownUntil
	} else {
		q.backOff(r)
	}
}
