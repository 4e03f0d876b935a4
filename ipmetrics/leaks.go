package ipmetrics

import (
	"net/netip"
	"slices"
	"time"
)

// clockSkew is how far the node's clock, which dates a file, may lag behind the API
// server's, which dates a pod.
const clockSkew = time.Minute

// A leakFinder compares one network's files with the pods' reports. It is told of each
// change to either, and looks only at the addresses that the change concerns.
type leakFinder struct {
	cluster *cluster
	ledger  *ledger
	pool    *pool
	// names holds the names by which pods report this network.
	names map[string]bool

	sandboxes map[sandboxID]*sandbox
	unclaimed agingSet[sandboxID] // sandboxes of which no pod reports any address
	family    [2]familyClaims

	// The verdict takes time in proportion to the suspects, so it is kept until a change.
	verdict      verdict
	verdictStale bool
}

// A sandbox holds the addresses of one container ID. A status shows only one address of
// each family, so a claim of one covers all that its sandbox holds.
type sandbox struct {
	addrs   []netip.Addr
	claimed int
}

// A sandboxID is a container ID, or else the address of a file that names no owner.
type sandboxID struct {
	container string
	addr      netip.Addr
}

type familyClaims struct {
	duplicates map[netip.Addr]struct{} // reported by two or more live pods
	fileless   map[netip.Addr]struct{} // reported by a live pod, and not on file
	unrecorded agingSet[netip.Addr]    // those of fileless that host-local could give again
}

type verdict struct {
	suspects          []Suspect
	unclaimed, leaked [2]int
}

// newLeakFinder starts the five minutes of every file and pod that there is.
func newLeakFinder(c *cluster, l *ledger, p *pool, names map[string]bool, now time.Time) *leakFinder {
	finder := &leakFinder{cluster: c, ledger: l, pool: p, names: names, sandboxes: make(map[sandboxID]*sandbox, len(l.owners))}
	for _, f := range families {
		finder.family[f] = familyClaims{duplicates: map[netip.Addr]struct{}{}, fileless: map[netip.Addr]struct{}{}}
	}
	for addr, f := range l.files {
		f.claimed = false
		finder.fileAdded(addr, f, now)
	}
	finder.reviewAll(now)
	return finder
}

func sandboxOf(addr netip.Addr, f *file) sandboxID {
	if f.HasOwner() {
		return sandboxID{container: f.Owner.ContainerID}
	}
	return sandboxID{addr: addr}
}

// fileAdded takes a file that the ledger has gained. Its sandbox's five minutes start again.
func (l *leakFinder) fileAdded(addr netip.Addr, f *file, now time.Time) {
	id := sandboxOf(addr, f)
	if l.sandboxes[id] == nil {
		l.sandboxes[id] = new(sandbox)
	}
	l.sandboxes[id].addrs = append(l.sandboxes[id].addrs, addr)
	l.unclaimed.set(id, false, now)
	l.review(addr, now)
}

// fileRemoved takes a file that the ledger has lost.
func (l *leakFinder) fileRemoved(addr netip.Addr, f *file, now time.Time) {
	id := sandboxOf(addr, f)
	box := l.sandboxes[id]
	if f.claimed {
		box.claimed--
	}
	if box.addrs = slices.DeleteFunc(box.addrs, func(held netip.Addr) bool { return held == addr }); len(box.addrs) == 0 {
		delete(l.sandboxes, id)
	}
	l.unclaimed.set(id, len(box.addrs) > 0 && box.claimed == 0, now)
	l.review(addr, now)
}

// podChanged takes a pod that the cluster has gained or lost. It may be nil.
func (l *leakFinder) podChanged(p *pod, now time.Time) {
	if p == nil {
		return
	}
	l.verdictStale = true
	for _, r := range p.reports {
		l.review(r.addr, now)
	}
}

// reviewAll is for a change to the names or to the pool.
func (l *leakFinder) reviewAll(now time.Time) {
	l.verdictStale = true
	for addr := range l.cluster.byAddr {
		l.review(addr, now)
	}
}

// review brings everything that depends on one address up to date.
func (l *leakFinder) review(addr netip.Addr, now time.Time) {
	l.verdictStale = true
	var room [2]*pod
	claimants, f, claims := len(l.appendClaimants(room[:0], addr)), l.ledger.files[addr], &l.family[familyOf(addr)]
	fileless := claimants > 0 && f == nil
	setMember(claims.duplicates, addr, claimants > 1)
	setMember(claims.fileless, addr, fileless)
	claims.unrecorded.set(addr, fileless && !l.pool.excludes(addr), now)
	if f == nil {
		return
	}
	id := sandboxOf(addr, f)
	box := l.sandboxes[id]
	if f.claimed {
		box.claimed--
	}
	if f.claimed = claimants > 0; f.claimed {
		box.claimed++
	}
	l.unclaimed.set(id, box.claimed == 0, now)
}

func setMember(set map[netip.Addr]struct{}, addr netip.Addr, member bool) {
	if member {
		set[addr] = struct{}{}
	} else {
		delete(set, addr)
	}
}

// appendClaimants appends the live pods that report addr on this network, each once.
func (l *leakFinder) appendClaimants(pods []*pod, addr netip.Addr) []*pod {
	var last *pod // the claims of one pod stand together
	for _, c := range l.cluster.byAddr[addr] {
		if c.pod.live && c.pod != last && l.names[c.network] {
			pods, last = append(pods, c.pod), c.pod
		}
	}
	return pods
}

// anyFileless reports whether a live pod has an address of this network that is not on file.
func (l *leakFinder) anyFileless() bool {
	return len(l.family[ipv4].fileless)+len(l.family[ipv6].fileless) > 0
}

// age lets the time pass until now.
func (l *leakFinder) age(now time.Time) {
	overdue := now.Add(-leakTime)
	if l.unclaimed.age(overdue) {
		l.verdictStale = true
	}
	l.family[ipv4].unrecorded.age(overdue)
	l.family[ipv6].unrecorded.age(overdue)
}

// fill sets the figures that compare files with pods, and returns the suspects. The
// caller must not change them.
func (l *leakFinder) fill(out *figures) []Suspect {
	if l.verdictStale {
		l.verdict, l.verdictStale = l.judge(), false
	}
	for _, f := range families {
		usage := &out.family[f]
		usage.unclaimed, usage.leaked = uint64(l.verdict.unclaimed[f]), known(l.verdict.leaked[f])
		usage.unrecorded, usage.duplicates = known(l.family[f].unrecorded.countOld()), known(len(l.family[f].duplicates))
	}
	return l.verdict.suspects
}

func (l *leakFinder) judge() (v verdict) {
	var written [2][]time.Time
	for id, since := range l.unclaimed.old {
		for _, addr := range l.sandboxes[id].addrs {
			f := l.ledger.files[addr]
			v.suspects = append(v.suspects, Suspect{addr, Owner(f.Owner), since})
			written[familyOf(addr)] = append(written[familyOf(addr)], f.written)
		}
	}
	slices.SortFunc(v.suspects, func(a, b Suspect) int { return a.Addr.Compare(b.Addr) })
	for _, f := range families {
		if v.unclaimed[f] = len(written[f]); v.unclaimed[f] > 0 {
			v.leaked[f] = v.unclaimed[f] - mostExcused(written[f], l.possibleHolders(f))
		}
	}
	return v
}

// possibleHolders returns, for each address that a live pod may hold without having
// reported it, when that pod was created. Such a pod reports no address, or one that is
// not on file because its status is behind.
func (l *leakFinder) possibleHolders(f family) (created []time.Time) {
	var pods []*pod
	for p := range l.cluster.awaiting {
		if primary := l.names[podNetwork]; primary && p.awaitsPrimary || !primary && p.awaitsSecondary {
			pods = append(pods, p)
		}
	}
	for addr := range l.family[f].fileless {
		pods = l.appendClaimants(pods, addr)
	}
	for _, p := range pods {
		created = append(created, p.created)
	}
	return slices.Repeat(created, l.ledger.expected.most[f])
}

// mostExcused returns how many files the pods can account for, one each. A pod cannot own
// a file that is older than itself.
func mostExcused(files, pods []time.Time) (excused int) {
	slices.SortFunc(files, time.Time.Compare)
	slices.SortFunc(pods, time.Time.Compare)
	for _, written := range files {
		if excused < len(pods) && !pods[excused].After(written.Add(clockSkew)) {
			excused++
		}
	}
	return excused
}
