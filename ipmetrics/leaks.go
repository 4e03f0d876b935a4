package ipmetrics

import (
	"net/netip"
	"slices"
	"time"
)

// leakTime is how long files and pods may disagree. A status trails the files, by
// minutes if the kubelet is busy.
const leakTime = 5 * time.Minute

// A Suspect is an address that no live pod has claimed for five minutes. It is a
// place to look and not a file to delete: a pod may have yet to report it.
type Suspect struct {
	Addr netip.Addr
	// Owner is the file's own text, or zero if it is empty or unreadable.
	Owner Owner
	// Since is when the collector first saw the address with no claim.
	Since time.Time
}

// A pod is what matters here of a Pod. The zero pod has no effect.
type pod struct {
	live  bool // on the pod network, and neither Succeeded nor Failed
	addrs []netip.Addr
}

// claims holds what the node's live pods say of their addresses.
type claims struct {
	byAddr      map[netip.Addr]*claim
	addressless uint64 // live pods that report none

	began   time.Time // when the pods were first known
	synced  bool      // they have been
	failing bool      // we are not hearing of their changes
	resumed time.Time // when the last failure ended, plus the time to catch up
}

type claim struct {
	pods     uint64
	fileless time.Time // when the claim was made, or its file removed
}

// replace takes a pod's new version. The old one's claims go last, so that one
// that both make is never broken.
func (c *claims) replace(old, cur pod, l *ledger, now time.Time) {
	if cur.live {
		c.add(cur.addrs, now)
	}
	if old.live {
		c.drop(old.addrs, l, now)
	}
}

func (c *claims) add(addrs []netip.Addr, now time.Time) {
	if len(addrs) == 0 {
		c.addressless++
	}
	for _, addr := range addrs {
		if c.byAddr[addr] == nil {
			c.byAddr[addr] = &claim{fileless: now}
		}
		c.byAddr[addr].pods++
	}
}

func (c *claims) drop(addrs []netip.Addr, l *ledger, now time.Time) {
	if len(addrs) == 0 {
		c.addressless--
	}
	for _, addr := range addrs {
		if c.byAddr[addr].pods--; c.byAddr[addr].pods == 0 {
			delete(c.byAddr, addr)
		}
		if f := l.files[addr]; f != nil {
			f.unclaimed = now
		}
	}
}

func (c *claims) fileRemoved(addr netip.Addr, now time.Time) {
	if claim := c.byAddr[addr]; claim != nil {
		claim.fileless = now
	}
}

// setHealthy says whether the pods' watch is open.
func (c *claims) setHealthy(healthy bool, now time.Time) {
	switch {
	case healthy && !c.synced:
		c.began, c.synced = now, true
	case healthy && c.failing:
		c.resumed = now.Add(settleTime)
	}
	c.failing = !healthy
}

// current reports whether the claims can be trusted. To stale ones, every new
// pod's address would be a leak.
func (c *claims) current(now time.Time) bool {
	return c.synced && !c.failing && !now.Before(c.resumed)
}

// count fills in the figures that compare files with pods.
func (c *claims) count(s *Snapshot, l *ledger, now time.Time) {
	overdue := now.Add(-leakTime)
	s.Suspects = c.suspects(l, overdue)
	var unclaimed, fileless, unrecorded [2]uint64
	for _, suspect := range s.Suspects {
		unclaimed[familyOf(suspect.Addr)]++
	}
	for addr, claim := range c.byAddr {
		if l.files[addr] == nil {
			fileless[familyOf(addr)] += claim.pods
			if !claim.fileless.After(overdue) {
				unrecorded[familyOf(addr)]++
			}
		}
	}
	for _, f := range families {
		// Each pod with no address on file may hold one that it has yet to report.
		excused := min(unclaimed[f], c.addressless+fileless[f])
		usage := s.usage(f)
		usage.unclaimed = knownFigure(unclaimed[f])
		usage.leaked = knownFigure(unclaimed[f] - excused)
		usage.unrecorded = knownFigure(unrecorded[f])
	}
}

// suspects returns the addresses that have had no claim since overdue. A status
// shows one address a family, so a claim covers all that its sandbox holds.
func (c *claims) suspects(l *ledger, overdue time.Time) (suspects []Suspect) {
	if c.began.After(overdue) {
		return nil
	}
	isSuspect := func(addr netip.Addr, f *file) bool { return !f.unclaimed.After(overdue) && c.byAddr[addr] == nil }
	dead := map[string]bool{} // by sandbox
	for addr, f := range l.files {
		if isSuspect(addr, f) {
			since := slices.MaxFunc([]time.Time{f.unclaimed, c.began}, time.Time.Compare)
			suspects = append(suspects, Suspect{addr, f.owner, since})
			dead[f.owner.ContainerID] = true
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	for addr, f := range l.files {
		if f.hasOwner() && dead[f.owner.ContainerID] && !isSuspect(addr, f) {
			delete(dead, f.owner.ContainerID)
		}
	}
	suspects = slices.DeleteFunc(suspects, func(s Suspect) bool { return !dead[s.Owner.ContainerID] })
	slices.SortFunc(suspects, func(a, b Suspect) int { return a.Addr.Compare(b.Addr) })
	return suspects
}
