package queue

import (
	"math/rand/v2"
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

		for range records {
			if r := &records[random.IntN(len(records))]; r.timer != 0 && random.IntN(4) == 0 {
				heap.set(r, Never)
				delete(model, r)
			} else {
				set(r, now+1+Instant(random.IntN(1000)))
			}
		}
	}
}
