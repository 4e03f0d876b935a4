package queue

import "slices"

// timers holds the records that wait for an instant.
//
// The front of the slice is a heap, earliest first. It has four children a node
// and keeps the instants inline: with container/heap, each comparison would be a
// call and two cache misses.
//
// New timers are only appended, and join the heap when their order matters. A
// crowd of short delays so never pays for the heap, and its records are visited
// in the order of their adds, which is close to their order in memory.
type timers[K comparable] struct {
	all      []timer[K]
	heapLen  int     // all[:heapLen] is the heap, and the rest is the tail
	tailNext Instant // the earliest instant in the tail, if there is a tail
}

type timer[K comparable] struct {
	due    Instant
	record *record[K]
}

const (
	heapFanout = 4
	timerCrowd = 256     // this many timers that are due together fire in any order
	keptTimers = 1 << 16 // the capacity that is not worth giving back: 1 MB
)

// next returns the earliest instant, or Never.
func (t *timers[K]) next() Instant {
	next := Never
	if t.heapLen > 0 {
		next = t.all[0].due
	}
	if t.heapLen < len(t.all) {
		next = min(next, t.tailNext)
	}
	return next
}

// set gives r its one timer, or takes away the one that it has if due is Never.
func (t *timers[K]) set(r *record[K], due Instant) {
	switch {
	case r.timer == 0:
		if t.heapLen == len(t.all) || due < t.tailNext {
			t.tailNext = due
		}
		t.all = append(t.all, timer[K]{due, r})
		r.timer = len(t.all)
	case due == Never:
		t.remove(r)
	case due != t.all[r.timer-1].due:
		t.absorbTail()
		t.sift(r.timer-1, timer[K]{due, r})
	}
}

// fire takes away each timer that is due and calls ring, which may give that
// record a later one. They ring in order of time, unless a crowd is due.
func (t *timers[K]) fire(now Instant, ring func(*record[K])) {
	if t.next() > now {
		return
	}
	switch {
	case t.heapLen >= 2*timerCrowd && t.all[t.heapLen/2].due <= now:
		t.sweep(0, now, ring) // that is a leaf, so a good share of the heap is likely to be due
	case t.crowdInTail(now):
		t.sweep(t.heapLen, now, ring)
	}
	for t.next() <= now {
		t.absorbTail()
		r := t.all[0].record
		t.remove(r)
		ring(r)
	}
}

func (t *timers[K]) crowdInTail(now Instant) bool {
	due := 0
	for _, timer := range t.all[t.heapLen:] {
		if timer.due <= now {
			if due++; due == timerCrowd {
				return true
			}
		}
	}
	return false
}

// sweep fires the timers from an index on, in one pass. Those that are not due
// become the tail, in the space that the pass has freed.
func (t *timers[K]) sweep(from int, now Instant, ring func(*record[K])) {
	old := t.all
	t.all, t.heapLen = old[:from], from
	for _, timer := range old[from:] {
		timer.record.timer = 0
		if timer.due <= now {
			ring(timer.record)
		} else {
			t.set(timer.record, timer.due)
		}
	}
	clear(old[len(t.all):])
	t.shrink()
}

func (t *timers[K]) absorbTail() {
	for t.heapLen < len(t.all) {
		t.heapLen++
		t.sift(t.heapLen-1, t.all[t.heapLen-1])
	}
}

func (t *timers[K]) remove(r *record[K]) {
	t.absorbTail()
	hole, end := r.timer-1, len(t.all)-1
	last := t.all[end]
	t.all[end], r.timer = timer[K]{}, 0
	t.all, t.heapLen = t.all[:end], end
	if hole < end {
		t.sift(hole, last)
	}
	t.shrink()
}

func (t *timers[K]) shrink() {
	if cap(t.all) > keptTimers && len(t.all) < cap(t.all)/8 {
		t.all = slices.Clone(t.all)
	}
}

// sift moves a hole in the heap up or down to where moved belongs, and fills it.
func (t *timers[K]) sift(hole int, moved timer[K]) {
	heap := t.all[:t.heapLen]
	fill := func(from int) {
		heap[hole] = heap[from]
		heap[hole].record.timer = hole + 1
		hole = from
	}
	for hole > 0 && heap[(hole-1)/heapFanout].due > moved.due {
		fill((hole - 1) / heapFanout)
	}
	for first := hole*heapFanout + 1; first < len(heap); first = hole*heapFanout + 1 {
		child := first
		for sibling := first + 1; sibling < min(first+heapFanout, len(heap)); sibling++ {
			if heap[sibling].due < heap[child].due {
				child = sibling
			}
		}
		if heap[child].due >= moved.due {
			break
		}
		fill(child)
	}
	heap[hole], moved.record.timer = moved, hole+1
}
