package queue

import "github.com/nodekit/nodekit/internal/index"

// A record is all that the queue knows of one key. A key has a record only while
// something is to come for it, and for a moment after it was dropped.
type record[K comparable] struct {
	entry      index.Entry[K, *record[K]]
	hash       uint64
	prev, next *record[K] // in a lane, among the running, or among the spares

	phase    phase
	lane     lane  // the lane that it is in, or that it was taken from
	home     lane  // fast or slow: where a requeue puts it
	untried  bool  // it was in an initial list, and no run has ended yet
	again    Cause // the greatest add during this run
	obsolete bool  // the result of this run no longer counts
	reported bool  // Audit has returned this run as a long one

	since   Instant // when it was queued or began to run; may be Untimed
	addAt   Instant // the earliest AddAt, or Never
	leaveAt Instant // when its resting, backingOff or dropped phase ends, or Never
	timer   int     // its position in the timers, counted from 1; 0 for none

	failure *failure // nil unless its last run failed
}

type phase uint8

const (
	resting    phase = iota // it waits for a requeue or an AddAt
	backingOff              // it waits for its retry
	dropped                 // it was given up on, but events from its last run may still arrive
	queued
	running
)

// A lane is a line of keys that are ready. Earlier lanes go first.
type lane uint8

const (
	fast    lane = iota // changes
	early               // failing keys whose backoff a change has cut short
	slow                // initial lists and resyncs
	retries             // failing keys whose backoff is over
	laneCount
)

func (l lane) needsRetryToken() bool { return l == early || l == retries }

// A failure is what is known of a failing key. It is kept apart from the record
// so that healthy keys take less memory.
type failure struct {
	attempts int   // failures in a row; a drop clears it
	err      error // the latest of those
	streak   int   // failures in a row, across drops; the backoff grows with it

	retryAt   Instant // the end of the backoff
	retryLane lane    // the lane to join then
	notBefore Instant // the error itself asked for no retry before this
	ownUntil  Instant // an event before this may be the handler's own write
	loneFrom  Instant // a change from this time on is a lone one
}
