package ipmetrics

import (
	"encoding/json"
	"time"
)

// Usage holds the figures of one address family. In its JSON, a figure that can be
// unknown has the name of its method, and is null while it is unknown.
type Usage struct {
	// Used counts the addresses that have a file, whatever is in it.
	Used uint64
	// Allocations and Releases count from the first scan.
	Allocations, Releases uint64
	Reuse                 Reuse

	// Unreadable counts the used addresses whose file could not be read.
	Unreadable uint64
	// Outside counts the used addresses that lie in none of this family's subnets. It is
	// 0 if none is known.
	Outside uint64
	// Ownerless counts the files that have been empty for ten seconds. host-local never
	// releases such an address.
	Ownerless uint64
	// Surplus counts the addresses that owners have held for ten seconds beyond one for
	// each range set.
	Surplus uint64
	// OwnersWithout counts the owners on a dual-stack network that have had no address of
	// this family for ten seconds.
	OwnersWithout uint64

	capacity, free, leaked, unrecorded, duplicates optional
}

// Reuse sums up the intervals from an address's release to its next allocation. Within
// about two minutes, conntrack may still send the old pod's traffic to the new one.
type Reuse struct {
	// Count is the number of intervals. Min and Mean have no meaning while it is 0.
	Count     uint64
	Min, Mean time.Duration
}

// Capacity returns how many pods can have an address of this family, or math.MaxUint64
// if that is more. With several range sets, the smallest decides. It is unknown for a
// family with no range, and while the plugin allocates outside the ranges.
func (u Usage) Capacity() (n uint64, known bool) { return u.capacity.n, u.capacity.known }

// Free returns how many more pods can get an address of this family. It saturates as
// Capacity does. It is unknown if that is, and if the folder is missing or unused
// although pods have addresses, or may have.
func (u Usage) Free() (n uint64, known bool) { return u.free.n, u.free.known }

// Leaked returns the number of Suspects, less those that a live pod may hold without
// having reported it. It is unknown unless the Pods are watched and current, and until
// they are seen to use this network.
func (u Usage) Leaked() (n uint64, known bool) { return u.leaked.n, u.leaked.known }

// Unrecorded returns how many addresses of live pods have had no file for five minutes.
// host-local may give those to a second pod. It is known when Leaked is.
func (u Usage) Unrecorded() (n uint64, known bool) { return u.unrecorded.n, u.unrecorded.known }

// Duplicates returns how many addresses are reported by two or more live pods, as
// happens after the folder was lost. It is known when Leaked is.
func (u Usage) Duplicates() (n uint64, known bool) { return u.duplicates.n, u.duplicates.known }

// Equal reports whether u == other. It lets go-cmp compare Usages.
func (u Usage) Equal(other Usage) bool { return u == other }

// MarshalJSON implements [json.Marshaler].
func (u Usage) MarshalJSON() ([]byte, error) { return json.Marshal(u.allFields()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (u *Usage) UnmarshalJSON(data []byte) error {
	// Decoding null into a pointer only clears the pointer, so the figures begin as unknown.
	u.capacity, u.free, u.leaked, u.unrecorded, u.duplicates = optional{}, optional{}, optional{}, optional{}, optional{}
	return json.Unmarshal(data, u.allFields())
}

// usageFields is Usage without its methods.
type usageFields Usage

// usageJSON points to each field of a Usage, exported or not.
type usageJSON struct {
	*usageFields
	Capacity, Free, Leaked, Unrecorded, Duplicates *optional
}

func (u *Usage) allFields() *usageJSON {
	return &usageJSON{(*usageFields)(u), &u.capacity, &u.free, &u.leaked, &u.unrecorded, &u.duplicates}
}

// An optional is a number that may be unknown.
type optional struct {
	n     uint64
	known bool
}

func known[N int | uint64](n N) optional { return optional{uint64(n), true} }

func (o optional) MarshalJSON() ([]byte, error) {
	if !o.known {
		return []byte("null"), nil
	}
	return json.Marshal(o.n)
}

func (o *optional) UnmarshalJSON(data []byte) error {
	o.known = true
	return json.Unmarshal(data, &o.n)
}
