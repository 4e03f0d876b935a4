package workqueuectl

import "slices"

// timers is a heap of the records that wait for an instant, earliest first.
// It has four children a node and keeps the instants inline: with
// container/heap, each comparison would be a call and two cache misses.
type timers[K comparable] struct{ heap []timer[K] }

type timer[K comparable] struct {
	due    instant
	record *record[K]
}

const (
	heapFanout = 4
	timerCrowd = 256
	keptTimers = 1 << 16 // the capacity that is not worth giving back: 1 MB
)

// next returns the earliest instant, or never.
func (t *timers[K]) next() instant {
	if len(t.heap) == 0 {
		return never
	}
	return t.heap[0].due
}

// fire takes away each timer that is due and calls ring, which may set that record
// a later one. They ring in order of time, or roughly so if a crowd is due.
func (t *timers[K]) fire(now instant, ring func(*record[K])) {
	if len(t.heap) >= timerCrowd && t.heap[len(t.heap)/2].due <= now {
		t.sweep(now, ring) // that is a leaf, so a good share of the heap is due
	}
	for t.next() <= now {
		r := t.heap[0].record
		t.remove(r)
		ring(r)
	}
}

// sweep fires in one pass, and builds the heap anew in the space that it frees.
func (t *timers[K]) sweep(now instant, ring func(*record[K])) {
	old := t.heap
	t.heap = old[:0]
	for _, timer := range old {
		timer.record.timer = 0
		if timer.due <= now {
			ring(timer.record)
		} else {
			t.set(timer.record, timer.due)
		}
	}
	clear(old[len(t.heap):])
	t.shrink()
}

// set gives r its one timer, or takes away the one that it has if due is never.
func (t *timers[K]) set(r *record[K], due instant) {
	switch {
	case r.timer == 0:
		t.heap = append(t.heap, timer[K]{})
		t.sift(len(t.heap)-1, timer[K]{due, r})
	case due == never:
		t.remove(r)
	default:
		t.sift(r.timer-1, timer[K]{due, r})
	}
}

func (t *timers[K]) remove(r *record[K]) {
	hole, end := r.timer-1, len(t.heap)-1
	last := t.heap[end]
	t.heap[end], r.timer = timer[K]{}, 0
	t.heap = t.heap[:end]
	if hole < end {
		t.sift(hole, last)
	}
	t.shrink()
}

func (t *timers[K]) shrink() {
	if cap(t.heap) > keptTimers && len(t.heap) < cap(t.heap)/8 {
		t.heap = slices.Clone(t.heap)
	}
}

// sift moves a hole up or down to where moved belongs, and fills it.
func (t *timers[K]) sift(hole int, moved timer[K]) {
	heap := t.heap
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
