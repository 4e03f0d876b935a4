package oom

import "sync"

// A queue holds the records that wait for a consumer. It is a linked list so
// that an empty one holds no memory, however long it once was.
type queue struct {
	limit int
	ready chan struct{} // holds a token if a waiting consumer may find a record

	mu         sync.Mutex // guards the fields below
	head, tail *link
	length     int
}

type link struct {
	record Record
	next   *link
}

func newQueue(limit int) *queue {
	return &queue{limit: limit, ready: make(chan struct{}, 1)}
}

// push reports whether there was room.
func (q *queue) push(record *Record) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.length == q.limit {
		return false
	}
	last := &link{record: *record}
	if q.tail == nil {
		q.head = last
	} else {
		q.tail.next = last
	}
	q.tail = last
	q.length++
	signal(q.ready)
	return true
}

// pop returns nil if the queue is empty.
func (q *queue) pop() *Record {
	q.mu.Lock()
	defer q.mu.Unlock()
	first := q.head
	if first == nil {
		return nil
	}
	q.head, first.next = first.next, nil
	q.length--
	if q.head == nil {
		q.tail = nil
	} else {
		signal(q.ready) // another consumer may be waiting, and this one may stop
	}
	return &first.record
}

func (q *queue) len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.length
}

// signal leaves a token in c, unless one is there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
