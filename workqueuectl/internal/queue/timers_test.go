package queue

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTimersRingEachRecordOnceWhenItIsDueSinglyOrInCrowds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var heap timers[int]
	records := make([]record[int], 4*timerCrowd)
	model := map[*record[int]]Instant{}
	set := func(r *record[int], due Instant) {
		heap.set(r, due)
		model[r] = due
	}

	for now := Instant(0); now < 100_000; now += []Instant{10, 100, 600, 2000}[random.IntN(4)] {
		heap.fire(now, func(r *record[int]) {
			if due, ok := model[r]; !ok || due > now {
				t.Fatalf("at %d, rang for %d (set: %v)", now, due, ok)
			}
			if delete(model, r); random.IntN(3) == 0 {
				set(r, now+1+Instant(random.IntN(1000)))
			}
		})
		next := Never
		for _, due := range model {
			next = min(next, due)
		}
		if next <= now || heap.next() != next || len(heap.all) != len(model) {
			t.Fatalf("at %d, %d timers from %d; want %d from %d", now, len(heap.all), heap.next(), len(model), next)
		}

		onlyNew := random.IntN(2) == 0 // which leaves them all in the tail
		for range records {
			switch r := &records[random.IntN(len(records))]; {
			case r.timer != 0 && onlyNew:
			case r.timer != 0 && random.IntN(4) == 0:
				heap.set(r, Never)
				delete(model, r)
			default:
				set(r, now+1+Instant(random.IntN(1000)))
			}
		}
	}
}

func TestNewTimersRingInOrderOfTimeUnlessACrowdIsDue(t *testing.T) {
	var heap timers[int]
	records := make([]record[int], 4*timerCrowd)
	for i := range records {
		records[i].entry.Key = len(records) - i
		heap.set(&records[i], Instant(records[i].entry.Key))
	}
	fire := func(now Instant) (rang []int) {
		heap.fire(now, func(r *record[int]) { rang = append(rang, r.entry.Key) })
		if next := heap.next(); next != now+1 {
			t.Fatalf("after %d, the next timer is at %d", now, next)
		}
		return rang
	}
	fresh := timers[int]{slices.Clone(heap.all), heap.heapLen, heap.tailNext}

	if rang := fire(timerCrowd - 1); len(rang) != timerCrowd-1 || !slices.IsSorted(rang) {
		t.Errorf("rang %v", rang)
	}
	heap = fresh // a sweep sets each record's position anew
	if rang := fire(timerCrowd); len(rang) != timerCrowd || rang[0] != timerCrowd || heap.heapLen != 0 {
		t.Errorf("rang %v, and put %d timers in the heap", rang, heap.heapLen)
	}
	if rang := fire(timerCrowd + 3); !slices.Equal(rang, []int{timerCrowd + 1, timerCrowd + 2, timerCrowd + 3}) {
		t.Errorf("rang %v", rang)
	}
}

func TestTimersInTheHeapRingInOrderOfTimeUnlessACrowdIsDue(t *testing.T) {
	for _, test := range []struct {
		timers, due int
		inOrder     bool
	}{{timerCrowd - 1, timerCrowd - 1, true}, {16 * timerCrowd, 16, true}, {2 * timerCrowd, 2 * timerCrowd, false}} {
		var heap timers[int]
		for _, key := range rand.New(rand.NewPCG(1, 0)).Perm(test.timers) {
			r := new(record[int])
			r.entry.Key = key
			heap.set(r, Instant(key))
		}
		heap.absorbTail()
		var rang []int
		heap.fire(Instant(test.due-1), func(r *record[int]) { rang = append(rang, r.entry.Key) })
		if len(rang) != test.due || slices.IsSorted(rang) != test.inOrder {
			t.Errorf("with %d of %d timers due, rang %v", test.due, test.timers, rang)
		}
	}
}
