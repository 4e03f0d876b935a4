package ipmetrics

import (
	"net/netip"
	"time"
)

// settleTime is how long a half-finished allocation or release may last before it
// is a fault. host-local makes a file before it fills it, and gives up its lock
// between an owner's two families.
const settleTime = 10 * time.Second

// A ledger holds the folder's addresses, by file and by owner.
type ledger struct {
	files  map[netip.Addr]*file
	owners map[Owner]*holding
}

type file struct {
	content
	changed   time.Time // when the content last did
	unclaimed time.Time // that, or when a pod last gave the address up
	scan      uint64    // the last scan that found it
}

// A holding counts one owner's addresses.
type holding struct {
	addresses [2]uint64
	changed   time.Time // when it last gained or lost a family
}

func newLedger(size int) ledger {
	return ledger{make(map[netip.Addr]*file, size), make(map[Owner]*holding, size)}
}

// add enters an address that the ledger lacks.
func (l *ledger) add(addr netip.Addr, c content, now time.Time) *file {
	f := &file{content: c, changed: now, unclaimed: now}
	l.files[addr] = f
	l.hold(addr, c, now)
	return f
}

// rewrite gives an address's file its present content.
func (l *ledger) rewrite(addr netip.Addr, f *file, c content, now time.Time) {
	if c != f.content {
		l.letGo(addr, f.content, now)
		l.hold(addr, c, now)
		f.content, f.changed, f.unclaimed = c, now, now
	}
}

func (l *ledger) remove(addr netip.Addr, f *file, now time.Time) {
	delete(l.files, addr)
	l.letGo(addr, f.content, now)
}

func (l *ledger) hold(addr netip.Addr, c content, now time.Time) {
	if !c.hasOwner() {
		return
	}
	h := l.owners[c.owner]
	if h == nil {
		h = new(holding)
		l.owners[c.owner] = h
	}
	if h.addresses[familyOf(addr)]++; h.addresses[familyOf(addr)] == 1 {
		h.changed = now
	}
}

func (l *ledger) letGo(addr netip.Addr, c content, now time.Time) {
	if !c.hasOwner() {
		return
	}
	h := l.owners[c.owner]
	if h.addresses[familyOf(addr)]--; h.addresses[familyOf(addr)] == 0 {
		h.changed = now
	}
	if h.addresses == [2]uint64{} {
		delete(l.owners, c.owner)
	}
}

// countFiles fills in the figures that single files give.
func (l *ledger) countFiles(s *Snapshot, now time.Time) {
	settled := now.Add(-settleTime)
	for addr, f := range l.files {
		usage := s.usage(familyOf(addr))
		usage.Used++
		if f.unreadable {
			usage.Unreadable++
		} else if !f.hasOwner() && !f.changed.After(settled) {
			usage.Ownerless++
		}
	}
}

// countOwners fills in the figures that owners give. It follows countFiles.
func (l *ledger) countOwners(s *Snapshot, dualStack bool, now time.Time) {
	settled := now.Add(-settleTime)
	anySurplus := false
	for _, h := range l.owners {
		if h.addresses[ipv4] > 0 && h.addresses[ipv6] > 0 {
			s.DualStackOwners++
		}
		for _, f := range families {
			anySurplus = anySurplus || h.addresses[f] > 1
			if dualStack && h.addresses[f] == 0 && !h.changed.After(settled) {
				s.usage(f).OwnersWithout++
			}
		}
	}
	if anySurplus {
		l.countSurplus(s, settled)
	}
	for _, f := range families {
		// Each unreadable file may be the one that an owner seems to lack.
		usage := s.usage(f)
		usage.OwnersWithout -= min(usage.OwnersWithout, usage.Unreadable)
	}
}

// countSurplus lets each file settle by itself, or an owner that keeps gaining
// addresses would never show.
func (l *ledger) countSurplus(s *Snapshot, settled time.Time) {
	type share struct {
		owner  Owner
		family family
	}
	held := map[share]bool{}
	for addr, f := range l.files {
		if f.hasOwner() && !f.changed.After(settled) {
			key := share{f.owner, familyOf(addr)}
			if held[key] {
				s.usage(key.family).Surplus++
			}
			held[key] = true
		}
	}
}
