package oom

import (
	"math/rand/v2"
	"strconv"
	"testing"
)

// The model is a slice. Short limits make the queue full and empty often.
func TestTheQueueBehavesLikeABoundedSlice(t *testing.T) {
	for limit := 1; limit <= 4; limit++ {
		random, q := rand.New(rand.NewPCG(uint64(limit), 0)), newQueue(limit)
		var model []string
		for step := range 2000 {
			if random.IntN(2) == 0 {
				record := Record{ID: strconv.Itoa(step)}
				if fits := len(model) < limit; q.push(&record) != fits {
					t.Fatalf("limit %d: push is wrong with %d records", limit, len(model))
				} else if fits {
					model = append(model, record.ID)
				}
				record.ID = "changed by the caller"
			} else if got := q.pop(); (got == nil) != (len(model) == 0) || got != nil && got.ID != model[0] {
				t.Fatalf("limit %d: pop gave %+v, want the first of %v", limit, got, model)
			} else if got != nil {
				model = model[1:]
			}
			if q.len() != len(model) || (q.head == nil) != (len(model) == 0) || (q.tail == nil) != (len(model) == 0) {
				t.Fatalf("limit %d: the queue is %+v, want %v", limit, q, model)
			}
		}
	}
}

func TestTheQueueWakesAConsumerExactlyWhenThereIsARecordForIt(t *testing.T) {
	q := newQueue(2)
	push, pop := func() { q.push(&Record{}) }, func() { q.pop() }
	for _, step := range []struct {
		what  string
		do    func()
		wakes bool
	}{
		{"a pop of nothing", pop, false},
		{"the first push", push, true},
		{"the second push", push, true},
		{"a push that is dropped", push, false},
		{"a pop that leaves a record", pop, true},
		{"the last pop", pop, false},
	} {
		step.do()
		if woke := len(q.ready) == 1; woke != step.wakes {
			t.Fatalf("after %s, ready is %v", step.what, woke)
		} else if woke {
			<-q.ready
		}
	}
}

// A consumer's record points into its link, which must not keep the rest alive.
func TestAPoppedLinkLetsGoOfTheQueue(t *testing.T) {
	q := newQueue(2)
	q.push(&Record{})
	q.push(&Record{})
	first := q.head
	if q.pop(); first.next != nil {
		t.Error("it still points to the next")
	}
}
