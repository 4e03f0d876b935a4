package index

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"testing"
	"weak"
)

// A pair is a Table and the map that it must agree with.
type pair struct {
	*testing.T
	table Table[int, int]
	model map[int]*Entry[int, int]
	hash  func(int) uint64
}

func (p *pair) toggle(key int, wanted bool) {
	entry := p.table.Find(p.hash(key), key)
	if entry != p.model[key] {
		p.Fatalf("Find(%d) = %p, want %p", key, entry, p.model[key])
	}
	switch {
	case wanted && entry == nil:
		p.model[key] = &Entry[int, int]{Key: key}
		p.table.Insert(p.hash(key), p.model[key])
	case !wanted && entry != nil:
		delete(p.model, key)
		p.table.Remove(p.hash(key), entry)
	}
}

// sweep drops the multiples of divisor.
func (p *pair) sweep(divisor int) {
	drop := func(e *Entry[int, int]) bool { return e.Key%divisor == 0 }
	p.table.Sweep(drop)
	for key, entry := range p.model {
		if drop(entry) {
			delete(p.model, key)
		}
	}
}

func TestATableAgreesWithAMap(t *testing.T) {
	for name, test := range map[string]struct {
		keys int
		hash func(int) uint64
	}{
		"spread":           {3000, func(key int) uint64 { return rand.NewPCG(uint64(key), 0).Uint64() }},
		"colliding":        {100, func(key int) uint64 { return uint64(key % 3) }},
		"wrapping the end": {100, func(key int) uint64 { return math.MaxUint64 - uint64(key%5) }},
	} {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(name, "/seed=", seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				p := &pair{T: t, model: map[int]*Entry[int, int]{}, hash: test.hash}
				for round := range 12 {
					fill := []float64{0.95, 0.02, 0.5}[round%3]
					for range 4 * test.keys {
						p.toggle(random.IntN(test.keys), random.Float64() < fill)
						p.table.Shrink()
					}
					p.sweep(2 + random.IntN(5))
					if p.table.Len() != len(p.model) {
						t.Fatalf("round %d: Len() = %d, want %d", round, p.table.Len(), len(p.model))
					}
				}
			})
		}
	}
}

func fillAndEmpty(table *Table[int, int], entries []Entry[int, int]) {
	hasher := NewHasher[int]()
	for i := range entries {
		entries[i].Key = i
		table.Insert(hasher.Hash(i), &entries[i])
	}
	for i := range entries {
		table.Remove(hasher.Hash(i), &entries[i])
	}
	table.Shrink()
}

func TestAnEmptiedTableLeavesItsArraysAndEntriesToTheGarbageCollector(t *testing.T) {
	var table Table[int, int]
	entries := make([]Entry[int, int], 10_000)
	anEntry := weak.Make(&entries[0])
	fillAndEmpty(&table, entries)
	runtime.GC()

	if len(table.slots) != minSlots || anEntry.Value() != nil {
		t.Errorf("%d slots are left, and entries kept is %v", len(table.slots), anEntry.Value() != nil)
	}
	for log, slots := range table.retired {
		if slots.Value() != nil {
			t.Errorf("the array of %d slots was kept", 1<<log)
		}
	}
}

func TestATableThatFillsAgainReusesItsLargeArrays(t *testing.T) {
	var table Table[int, int]
	entries := make([]Entry[int, int], 10_000)
	runtime.GC() // so that none is due while we measure
	fillAndEmpty(&table, entries)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fillAndEmpty(&table, entries)
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 50_000 {
		t.Errorf("the second filling allocated %d bytes; its arrays take 500,000", bytes)
	}
}

func TestEachHasherHasItsOwnSeed(t *testing.T) {
	a, b := NewHasher[string](), NewHasher[string]()
	first := a.Hash("key")
	if again, other := a.Hash("key"), b.Hash("key"); first != again || first == other {
		t.Errorf("one hasher gave %x and %x, and another %x", first, again, other)
	}
}

func TestShrinkAllocatesNothingForATableThatIsSmallOrAnEighthFull(t *testing.T) {
	for _, test := range []struct{ slots, entries int }{{minSlots, 0}, {64, 8}} {
		var table Table[int, int]
		table.resize(test.slots)
		for key := range test.entries {
			table.Insert(uint64(key), &Entry[int, int]{Key: key})
		}
		if allocs := testing.AllocsPerRun(10, table.Shrink); allocs > 0 || len(table.slots) != test.slots {
			t.Errorf("%+v: %v allocations, and %d slots are left", test, allocs, len(table.slots))
		}
	}
}
