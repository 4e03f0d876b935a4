package ipmetrics

import (
	"net/netip"
	"time"

	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// A ledger holds a folder's addresses by file and by owner, and keeps the figures that
// need nothing else up to date.
type ledger struct {
	files           map[netip.Addr]*file
	owners          map[hostlocal.Owner]holding
	expected        expectation
	family          [2]familyLedger
	dualStackOwners int
}

type file struct {
	hostlocal.Content
	written time.Time // when its owner was given the address
	claimed bool      // a live pod reports the address; kept by leakFinder
}

// A holding counts one owner's addresses of each family.
type holding [2]int

func (h holding) isDualStack() bool { return h[ipv4] > 0 && h[ipv6] > 0 }

// An expectation says what each owner should hold.
type expectation struct {
	most      holding // one address for each range set
	dualStack bool    // at least one of each family
}

type familyLedger struct {
	used, unreadable int
	ownerless        agingSet[netip.Addr]
	ownersWithout    agingSet[hostlocal.Owner]
	surplus          agingSet[nthAddress]
}

// An nthAddress stands for an owner's second address of a family, its third, and so on.
// Each ages by itself, or an owner that keeps gaining addresses would never show.
type nthAddress struct {
	owner hostlocal.Owner
	n     int // from 0
}

func (l *ledger) add(addr netip.Addr, f *file, now time.Time) {
	l.files[addr] = f
	l.count(addr, f, 1, now)
}

func (l *ledger) remove(addr netip.Addr, f *file, now time.Time) {
	delete(l.files, addr)
	l.count(addr, f, -1, now)
}

// count takes a file that has come if delta is 1, or gone if it is -1.
func (l *ledger) count(addr netip.Addr, f *file, delta int, now time.Time) {
	counts := &l.family[familyOf(addr)]
	counts.used += delta
	switch {
	case f.Unreadable:
		counts.unreadable += delta
	case !f.HasOwner():
		counts.ownerless.set(addr, delta > 0, now)
	default:
		before := l.owners[f.Owner]
		after := before
		if after[familyOf(addr)] += delta; after == (holding{}) {
			delete(l.owners, f.Owner)
		} else {
			l.owners[f.Owner] = after
		}
		if before.isDualStack() != after.isDualStack() {
			l.dualStackOwners += delta
		}
		l.judge(f.Owner, before, after, now)
	}
}

// judge compares an owner's new holding with the expected one.
func (l *ledger) judge(owner hostlocal.Owner, before, after holding, now time.Time) {
	for _, f := range families {
		counts := &l.family[f]
		if l.expected.dualStack {
			counts.ownersWithout.set(owner, after[f] == 0 && after != holding{}, now)
		}
		for n := max(min(before[f], after[f]), l.expected.most[f]); n < max(before[f], after[f]); n++ {
			counts.surplus.set(nthAddress{owner, n}, after[f] > before[f], now)
		}
	}
}

// expect changes what owners should hold. Their ten seconds then start again.
func (l *ledger) expect(expected expectation, now time.Time) {
	if expected == l.expected {
		return
	}
	l.expected = expected
	for _, f := range families {
		l.family[f].ownersWithout, l.family[f].surplus = agingSet[hostlocal.Owner]{}, agingSet[nthAddress]{}
	}
	for owner, held := range l.owners {
		l.judge(owner, holding{}, held, now)
	}
}

// age lets the time pass until now.
func (l *ledger) age(now time.Time) {
	settled := now.Add(-settleTime)
	for _, f := range families {
		l.family[f].ownerless.age(settled)
		l.family[f].ownersWithout.age(settled)
		l.family[f].surplus.age(settled)
	}
}

func (l *familyLedger) fill(out *Usage) {
	out.Used, out.Unreadable = uint64(l.used), uint64(l.unreadable)
	out.Ownerless, out.Surplus = l.ownerless.countOld(), l.surplus.countOld()
	// Each unreadable file may be the one that an owner seems to lack.
	out.OwnersWithout = max(l.ownersWithout.countOld(), out.Unreadable) - out.Unreadable
}
