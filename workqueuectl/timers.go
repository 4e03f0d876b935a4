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
	keptTimers = 1 << 16 // the capacity that is not worth giving back: 1 MB
)

// next returns the earliest instant, or never.
func (t *timers[K]) next() instant {
	if len(t.heap) == 0 {
		return never
	}
	return t.heap[0].due
}

// first returns the record that next is for.
func (t *timers[K]) first() *record[K] { return t.heap[0].record }

// set gives r its one timer, or takes it away if due is never.
func (t *timers[K]) set(r *record[K], due instant) {
	switch {
	case r.timer == 0 && due == never:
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
	if cap(t.heap) > keptTimers && end < cap(t.heap)/32 {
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
	for {
		earliest, due := hole, moved.due
		for child := hole*heapFanout + 1; child < min((hole+1)*heapFanout+1, len(heap)); child++ {
			if childDue := heap[child].due; childDue < due {
				earliest, due = child, childDue
			}
		}
		if earliest == hole {
			break
		}
		fill(earliest)
	}
	heap[hole], moved.record.timer = moved, hole+1
}
