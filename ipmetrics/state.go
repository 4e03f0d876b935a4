package ipmetrics

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"
)

// state is all that a Collector knows. It does no I/O and is told the time.
//
// A scan can overtake the events in the queue, so an event counts as an allocation
// or a release only if it changes the ledger. It times reuse either way.
type state struct {
	ledger
	lastReserved []netip.Addr
	reuse        [2]reuseTimer
	pool         pool
	claims       claims
	dualStack    bool // whatever the pool says
	primary      bool // this is known to be the network of the pods' statuses

	synced, present, watching bool
	asOf                      time.Time // unless watching, when the folder was last seen

	allocations, releases [2]uint64
	scans                 [len(reasonNames)]uint64
	goodScans             uint64
	readErrors, apiErrors uint64
}

func newState(p pool, dualStack bool) state {
	return state{ledger: newLedger(0), pool: p, claims: claims{byAddr: map[netip.Addr]*claim{}}, dualStack: dualStack}
}

// created takes the event of a new file.
func (s *state) created(addr netip.Addr, c content, now time.Time) {
	s.reuse[familyOf(addr)].allocated(addr, now)
	if s.files[addr] == nil {
		s.allocate(addr, content{}, now)
	}
	s.rewritten(addr, c, now)
}

// rewritten takes the event of a changed file.
func (s *state) rewritten(addr netip.Addr, c content, now time.Time) {
	if c.unreadable {
		s.readErrors++
	}
	if f := s.files[addr]; f != nil {
		s.rewrite(addr, f, c, now)
	}
}

// removed takes the event of a removed file, and reports whether it was the last.
func (s *state) removed(addr netip.Addr, now time.Time) (emptied bool) {
	s.reuse[familyOf(addr)].released(addr, now)
	f := s.files[addr]
	if f == nil {
		return false
	}
	s.release(addr, f, now)
	if emptied = len(s.files) == 0; emptied {
		s.lastReserved = []netip.Addr{addr} // until a scan has read the markers
	}
	return emptied
}

func (s *state) allocate(addr netip.Addr, c content, now time.Time) *file {
	s.allocations[familyOf(addr)]++
	s.primary = s.primary || s.isPodAddress(addr)
	return s.add(addr, c, now)
}

func (s *state) release(addr netip.Addr, f *file, now time.Time) {
	s.releases[familyOf(addr)]++
	s.claims.fileRemoved(addr, now)
	s.remove(addr, f, now)
}

func (s *state) setPool(p pool) {
	s.pool = p
	s.checkPrimary()
}

func (s *state) podChanged(old, cur pod, now time.Time) {
	s.claims.replace(old, cur, &s.ledger, now)
	s.primary = s.primary || slices.ContainsFunc(cur.addrs, s.isOurAddress)
}

func (s *state) apiOutcome(err error) {
	if err != nil {
		s.apiErrors++
	}
}

// stopped freezes the figures, which nothing will correct from now on.
func (s *state) stopped(now time.Time) {
	if s.watching {
		s.watching, s.asOf = false, now
	}
}

// isPodAddress reports whether the cluster knows addr as one for this node's pods.
func (s *state) isPodAddress(addr netip.Addr) bool {
	return s.claims.byAddr[addr] != nil || s.pool.fromNode && s.pool.inSubnet(addr)
}

// isOurAddress reports whether addr is known to be of this network.
func (s *state) isOurAddress(addr netip.Addr) bool {
	return s.files[addr] != nil || slices.Contains(s.lastReserved, addr) || !s.pool.fromNode && s.pool.inSubnet(addr)
}

func (s *state) checkPrimary() {
	for addr := range s.addresses() {
		if s.primary = s.primary || s.isPodAddress(addr); s.primary {
			return
		}
	}
}

// addresses yields those in use, or if there are none, the last that were.
func (s *state) addresses() iter.Seq[netip.Addr] {
	if len(s.files) == 0 {
		return slices.Values(s.lastReserved)
	}
	return maps.Keys(s.files)
}
