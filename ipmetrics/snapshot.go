package ipmetrics

import "time"

// A Snapshot holds a Collector's figures at one instant.
type Snapshot struct {
	// Network is the name of the folder.
	Network string
	// Synced is true if the last scan read the folder, or found it missing. While
	// it is false, IPv4, IPv6, DualStackOwners and Suspects are zero.
	Synced bool

	IPv4, IPv6 Usage
	// DualStackOwners counts the owners that hold an address of each family.
	DualStackOwners uint64
	// Suspects is sorted by address. It is empty while leaks are unknown.
	Suspects []Suspect

	// FolderPresent is false until host-local first allocates in this network.
	FolderPresent bool
	// Watching is true while changes are seen as they happen, and not by polling.
	Watching bool
	// Rescans counts scans of the whole folder by reason: "start", "periodic",
	// "poll", "emptied", "chmod", "folder", "overflow" and "watch_error".
	Rescans map[string]uint64
	// ReadErrors counts failed reads of the folder or of an address's file.
	ReadErrors uint64
	// APIErrors counts failures to list or watch the Node or its Pods.
	APIErrors uint64
}

// Usage holds the figures of one address family.
type Usage struct {
	// Used counts the addresses that have a file, whatever is in it.
	Used uint64
	// Allocations and Releases count from the first scan.
	Allocations, Releases uint64
	Reuse                 Reuse

	// Unreadable counts the used addresses whose file could not be read.
	Unreadable uint64
	// Outside counts the used addresses that lie in none of the known subnets.
	Outside uint64
	// Ownerless counts the files that have been empty for ten seconds. host-local
	// never releases such an address.
	Ownerless uint64
	// Surplus counts the addresses beyond their owner's first, after ten seconds.
	Surplus uint64
	// OwnersWithout counts the owners on a dual-stack network that have had no
	// address of this family for ten seconds.
	OwnersWithout uint64

	capacity, free, assigned      figure
	unclaimed, leaked, unrecorded figure
}

// Capacity returns how many addresses the ranges can give, or math.MaxUint64 if
// that is more. It is unknown for a family with no range, or with an address
// Outside.
func (u Usage) Capacity() (n uint64, known bool) { return u.capacity.n, u.capacity.known }

// Free returns how many more addresses host-local can give. It saturates and is
// known as Capacity is.
func (u Usage) Free() (n uint64, known bool) { return u.free.n, u.free.known }

// Leaked returns the number of Suspects, less the live pods that may hold one:
// those that report no address, or one with no file. It is unknown without
// [Options.DetectLeaks], while the Pods are not in sync, and on a secondary network.
func (u Usage) Leaked() (n uint64, known bool) { return u.leaked.n, u.leaked.known }

// Unrecorded returns how many addresses of live pods have had no file for five
// minutes. host-local may give those to a second pod. It is known as Leaked is.
func (u Usage) Unrecorded() (n uint64, known bool) { return u.unrecorded.n, u.unrecorded.known }

// A figure is a number that may be unknown.
type figure struct {
	n     uint64  // saturated
	float float64 // not saturated, for Prometheus
	known bool
}

func knownFigure(n uint64) figure { return figure{n, float64(n), true} }

func (s *Snapshot) usage(f family) *Usage {
	if f == ipv4 {
		return &s.IPv4
	}
	return &s.IPv6
}

func (s *state) snapshot(now time.Time) Snapshot {
	snap := Snapshot{
		Synced:        s.synced,
		FolderPresent: s.present,
		Watching:      s.watching,
		Rescans:       make(map[string]uint64, len(reasonNames)),
		ReadErrors:    s.readErrors,
		APIErrors:     s.apiErrors,
	}
	for reason, name := range reasonNames {
		snap.Rescans[name] = s.scans[reason]
	}
	if !s.synced {
		return snap
	}
	for _, f := range families {
		*snap.usage(f) = Usage{Allocations: s.allocations[f], Releases: s.releases[f], Reuse: s.reuse[f].Reuse}
	}

	// A state has lasted only as long as it was seen to.
	seen := now
	if !s.watching {
		seen = s.asOf
	}
	s.countFiles(&snap, seen)
	ranges := s.pool
	if ranges.foreignTo(s.addresses()) {
		ranges = pool{}
		if s.primary && len(s.pool.ranges) > 0 { // for a secondary network that is no fault
			snap.IPv4.Outside, snap.IPv6.Outside = snap.IPv4.Used, snap.IPv6.Used
		}
	}
	s.countOwners(&snap, s.dualStack || ranges.dualStack(), seen)
	ranges.count(&snap, &s.ledger)
	if s.primary && s.claims.current(now) {
		s.claims.count(&snap, &s.ledger, seen)
	}
	return snap
}
