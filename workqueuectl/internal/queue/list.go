package queue

import "iter"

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
