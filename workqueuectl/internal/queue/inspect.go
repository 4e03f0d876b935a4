package queue

import (
	"cmp"
	"iter"
	"time"
)

// Len returns how many keys wait for a worker or for Config.Rate. It leaves out
// those that Config.RetryRate holds back.
func (q *Queue[K]) Len(now Instant) int { return q.lanes.len - q.Throttled(now) }

// Throttled returns how many failing keys are due, but have no retry token.
func (q *Queue[K]) Throttled(now Instant) int {
	due := q.lanes.needingToken()
	return due - q.retryTokens.grantable(due, now)
}

// Untried returns how many Listed keys have not finished a run.
func (q *Queue[K]) Untried() int { return q.untried }

// Readied returns how often a key has become ready.
func (q *Queue[K]) Readied() uint64 { return q.readied }

// Drained reports whether no key is queued, running or to be retried.
func (q *Queue[K]) Drained() bool { return q.lanes.len+q.running.len+q.backingOff == 0 }

// Running yields the key and the age of each run under way, oldest first.
func (q *Queue[K]) Running(now Instant) iter.Seq2[K, time.Duration] {
	return func(yield func(K, time.Duration) bool) {
		for r := range q.running.all() {
			if !yield(r.entry.Key, now.Since(r.since)) {
				return
			}
		}
	}
}

// Audit returns the keys whose runs have reached an age, each run only once, and
// whether there are younger runs. A run that began Untimed is timed from its
// first Audit.
func (q *Queue[K]) Audit(age time.Duration, now Instant) (long []K, more bool) {
	for r := range q.running.all() {
		if r.since == Untimed {
			r.since = now
		}
		switch {
		case r.reported:
		case now.Since(r.since) >= age:
			r.reported = true
			long = append(long, r.entry.Key)
		default:
			more = true
		}
	}
	return long, more
}

// A Status says where a key is. A key with nothing to come has WaitsUntil Never
// and no other field.
type Status struct {
	Queued, Running bool
	WaitsUntil      Instant // when a key that is neither will be queued
	Failures        int
	LastError       error
}

// Status returns where key is.
func (q *Queue[K]) Status(hash uint64, key K) Status {
	if r := q.find(hash, key); r != nil {
		return statusOf(r)
	}
	return Status{WaitsUntil: Never}
}

func statusOf[K comparable](r *record[K]) Status {
	status := Status{Queued: r.phase == queued, Running: r.phase == running, WaitsUntil: Never}
	if r.failure != nil {
		status.Failures, status.LastError = r.failure.attempts, r.failure.err
	}
	switch r.phase {
	case resting:
		status.WaitsUntil = min(r.addAt, r.leaveAt)
	case backingOff:
		status.WaitsUntil = r.leaveAt
	case dropped:
		if status.WaitsUntil = r.addAt; r.addAt < r.leaveAt {
			status.WaitsUntil = max(r.addAt, r.failure.retryAt)
		}
	}
	return status
}

// A Backlog is what keeps a queue from being drained.
type Backlog[K comparable] struct {
	Queued, Running, ToRetry int
	Example                  K     // the key that best explains the backlog
	LastError                error // the example's
}

// Backlog returns what is left. The queue must not be Drained.
func (q *Queue[K]) Backlog() Backlog[K] {
	lists, due := &q.lanes.lists, q.lanes.needingToken()
	r := cmp.Or(lists[retries].first, lists[early].first, q.anyBackingOff(), q.running.first, lists[fast].first, lists[slow].first)
	return Backlog[K]{
		Queued: q.lanes.len - due, Running: q.running.len, ToRetry: q.backingOff + due,
		Example: r.entry.Key, LastError: statusOf(r).LastError,
	}
}

func (q *Queue[K]) anyBackingOff() *record[K] {
	if q.backingOff > 0 {
		for _, t := range q.timers.all {
			if t.record.phase == backingOff {
				return t.record
			}
		}
	}
	return nil
}
