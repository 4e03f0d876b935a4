package workqueuectl

import (
	"iter"

	"github.com/nodekit/nodekit/internal/index"
)

// A record is all that the queue knows of one key. A key with nothing to come
// has none.
type record[K comparable] struct {
	entry      index.Entry[K, *record[K]]
	hash       uint64
	prev, next *record[K] // in a lane, among the running, or among the spares

	phase    phase
	lane     lane  // that it is in, or will return to
	untried  bool  // in an initial list, and no run has ended yet
	again    cause // the strongest add during this run
	obsolete bool  // the result of this run no longer counts
	overdue  bool  // this run has been named in the log

	since    instant // when it was queued, or began to run; or untimed
	addAt    instant // the earliest AddAfter
	rerunAt  instant // the retry or requeue that the last run led to
	timer    int     // its position in the timers, counted from 1; 0 for none
	failures int
	err      error
}

// startOver clears the failures, including that of a run under way.
func (r *record[K]) startOver() {
	r.failures, r.err, r.obsolete = 0, nil, r.phase == running
}

type phase uint8

const (
	resting    phase = iota // until addAt or rerunAt, or any add
	backingOff              // until rerunAt, or an urgent add
	queued
	running
)

type lane uint8

const (
	fast lane = iota
	slow
)

// A list holds records in order of arrival. A record is in one list at most.
type list[K comparable] struct {
	first, last *record[K]
	len         int
}

func (l *list[K]) push(r *record[K]) {
	r.prev, r.next = l.last, nil
	if l.last == nil {
		l.first = r
	} else {
		l.last.next = r
	}
	l.last = r
	l.len++
}

func (l *list[K]) remove(r *record[K]) {
	if r.prev == nil {
		l.first = r.next
	} else {
		r.prev.next = r.next
	}
	if r.next == nil {
		l.last = r.prev
	} else {
		r.next.prev = r.prev
	}
	r.prev, r.next = nil, nil // or it would keep its neighbours from the garbage collector
	l.len--
}

func (l *list[K]) all() iter.Seq[*record[K]] {
	return func(yield func(*record[K]) bool) {
		for r := l.first; r != nil; r = r.next {
			if !yield(r) {
				return
			}
		}
	}
}
