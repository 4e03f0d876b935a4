// Package index is a hash table for hot paths that hold a lock.
//
// Unlike a Go map it takes the hash from the caller, who computes it once and
// outside the lock; its entries have stable addresses and can be reused; and it
// gives memory back. It is not safe for concurrent use.
package index

import (
	"hash/maphash"
	"math/bits"
	"weak"
)

// A Hasher hashes keys with a random seed, so that no input can force collisions.
type Hasher[K comparable] struct{ seed maphash.Seed }

// NewHasher returns a Hasher with a seed of its own.
func NewHasher[K comparable]() Hasher[K] { return Hasher[K]{maphash.MakeSeed()} }

// Hash returns key's hash. A Table uses its low bits: choose shards by the high ones.
func (h Hasher[K]) Hash(key K) uint64 { return maphash.Comparable(h.seed, key) }

// An Entry belongs to the caller, who must not change Key while it is in a Table.
type Entry[K comparable, V any] struct {
	Key   K
	Value V
}

// A Table finds entries by key. The zero Table is empty and holds no memory.
type Table[K comparable, V any] struct {
	slots []slot[K, V] // linear probing; the length is a power of two
	count int

	// retired holds the large arrays that resizing left, by the log of their length,
	// until the garbage collector takes them. A table that keeps filling and
	// emptying so allocates next to nothing.
	retired *[bits.UintSize]weak.Pointer[[]slot[K, V]]
}

type slot[K comparable, V any] struct {
	hash  uint64
	entry *Entry[K, V] // nil when the slot is free
}

const (
	minSlots      = 4
	reusableSlots = 1024 // a smaller array is cheaper to make than to keep track of
)

// Len returns the number of entries.
func (t *Table[K, V]) Len() int { return t.count }

// Find returns key's entry, or nil.
func (t *Table[K, V]) Find(hash uint64, key K) *Entry[K, V] {
	if t.count == 0 {
		return nil
	}
	mask := t.mask()
	for i := hash & mask; ; i = (i + 1) & mask {
		s := &t.slots[i]
		if s.entry == nil || s.hash == hash && s.entry.Key == key {
			return s.entry
		}
	}
}

// Insert adds an entry whose key the table does not hold.
func (t *Table[K, V]) Insert(hash uint64, entry *Entry[K, V]) {
	t.count++
	if t.count*4 > len(t.slots)*3 {
		t.resize(max(2*len(t.slots), minSlots))
	}
	t.place(slot[K, V]{hash, entry})
}

// Remove takes out an entry that the table holds. It frees no memory: see Shrink.
func (t *Table[K, V]) Remove(hash uint64, entry *Entry[K, V]) {
	mask := t.mask()
	i := hash & mask
	for t.slots[i].entry != entry {
		i = (i + 1) & mask
	}
	t.vacate(i)
}

// Shrink gives memory back if less than an eighth of the table is in use.
func (t *Table[K, V]) Shrink() {
	if len(t.slots) > minSlots && t.count*8 < len(t.slots) {
		t.resize(max(1<<bits.Len(uint(2*t.count)), minSlots))
	}
}

// Sweep removes the entries that drop selects. It may see an entry twice.
func (t *Table[K, V]) Sweep(drop func(*Entry[K, V]) bool) {
	for i := range t.slots {
		// Vacating a slot may move another entry into it.
		for t.slots[i].entry != nil && drop(t.slots[i].entry) {
			t.vacate(uint64(i))
		}
	}
}

func (t *Table[K, V]) mask() uint64 { return uint64(len(t.slots) - 1) }

func (t *Table[K, V]) place(s slot[K, V]) {
	mask := t.mask()
	i := s.hash & mask
	for t.slots[i].entry != nil {
		i = (i + 1) & mask
	}
	t.slots[i] = s
}

// vacate frees a slot and closes the gap, so that the table needs no tombstones.
func (t *Table[K, V]) vacate(gap uint64) {
	mask := t.mask()
	for i := (gap + 1) & mask; t.slots[i].entry != nil; i = (i + 1) & mask {
		if probedPastGap := (i-t.slots[i].hash)&mask >= (i-gap)&mask; probedPastGap {
			t.slots[gap] = t.slots[i]
			gap = i
		}
	}
	t.slots[gap] = slot[K, V]{}
	t.count--
}

func (t *Table[K, V]) resize(slots int) {
	old := t.slots
	t.slots = t.emptySlots(slots)
	for _, s := range old {
		if s.entry != nil {
			t.place(s)
		}
	}
	t.retire(old)
}

func (t *Table[K, V]) emptySlots(length int) []slot[K, V] {
	if t.retired != nil {
		if slots := t.retired[bits.TrailingZeros(uint(length))].Value(); slots != nil {
			clear(*slots)
			return *slots
		}
	}
	return make([]slot[K, V], length)
}

func (t *Table[K, V]) retire(slots []slot[K, V]) {
	if len(slots) < reusableSlots {
		return
	}
	if t.retired == nil {
		t.retired = new([bits.UintSize]weak.Pointer[[]slot[K, V]])
	}
	t.retired[bits.TrailingZeros(uint(len(slots)))] = weak.Make(new(slots))
}
