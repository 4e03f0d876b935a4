package ipmetrics

import (
	"net/netip"
	"slices"
	"time"

	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// maxNames bounds the names that pods can teach us for one network.
const maxNames = 64

// A role says whether a network gives pods the addresses in their status.
type role int

const (
	roleUnknown role = iota // no configuration says, so the addresses must show it
	rolePrimary
	roleSecondary
)

// A definition is what we are told of a network, by the configuration or by Options.
type definition struct {
	cniconf.Network
	label     string // the name in Snapshots and metrics
	role      role
	dualStack bool // whatever the ranges say
	// guessed is true if nothing says that this network uses the Node's pod CIDRs, and we
	// assume so only until its addresses show otherwise.
	guessed bool
	// others holds the names of all networks of the node.
	others []string
	// unmounted is true if the dataDir is not under Host.Root. A new node whose whole
	// file system is mounted looks the same.
	unmounted bool
}

func (d *definition) equal(other *definition) bool {
	return d.label == other.label && d.Name == other.Name && d.role == other.role && d.dualStack == other.dualStack &&
		d.unmounted == other.unmounted && d.Modified.Equal(other.Modified) &&
		slices.EqualFunc(d.Sets, other.Sets, slices.Equal) && slices.Equal(d.others, other.others)
}

// A network is all that we know of one network. Each change brings the figures up to
// date, so that reading them takes no pass over the addresses.
type network struct {
	definition
	cluster *cluster

	folder    hostlocal.Status
	folderErr error
	seenAt    time.Time // when we last heard of the folder
	markers   []hostlocal.Marker

	ledger                ledger
	allocations, releases [2]uint64
	reuse                 [2]reuseTimer

	pool       pool
	fromNode   bool     // some ranges come from the Node
	newestFile [2]dated // tells of the last allocation where no marker can be read

	names map[string]bool // by which pods report this network
	leaks *leakFinder     // nil until the pods have been listed
}

// A dated is an address, and when it was allocated.
type dated struct {
	addr netip.Addr
	at   time.Time
}

func newNetwork(def definition, c *cluster, now time.Time) *network {
	n := &network{cluster: c, ledger: ledger{files: map[netip.Addr]*file{}, owners: map[hostlocal.Owner]holding{}}}
	n.define(def, now)
	return n
}

// define takes a new definition. It is also called with the old one when the Node changes.
func (n *network) define(def definition, now time.Time) {
	newRole := n.names == nil || def.role != n.role
	n.definition, n.fromNode = def, def.FromNode()
	n.pool = newPool(def.RangeSets(n.cluster.node.podCIDRs))
	for addr := range n.ledger.files {
		n.pool.count(addr, 1)
	}
	n.updateExpectation(now)

	if newRole {
		n.names = map[string]bool{}
		if n.role == rolePrimary {
			n.names[podNetwork] = true
		}
		n.restartLeaks(now)
	} else if n.leaks != nil {
		n.leaks.reviewAll(now)
	}
	for p := range n.cluster.pods {
		n.learnFromPod(p, now)
	}
	for addr := range n.ledger.files {
		n.learnFromAddress(addr, now)
	}
	n.learnFromMarkers(now)
}

// restartLeaks begins to compare files with pods, if those have been listed.
func (n *network) restartLeaks(now time.Time) {
	if n.cluster.podsListed {
		n.leaks = newLeakFinder(n.cluster, &n.ledger, &n.pool, n.names, now)
	}
}

// updateExpectation works out what each owner should hold. Where no configuration gives
// the number of range sets, the markers do: host-local keeps one for each.
func (n *network) updateExpectation(now time.Time) {
	var markers holding
	for _, marker := range n.markers {
		markers[familyOf(marker.Addr)]++
	}
	expected := expectation{dualStack: n.dualStack || n.pool.knows(ipv4) && n.pool.knows(ipv6)}
	for _, f := range families {
		if expected.most[f] = len(n.pool[f].sets); n.guessed || !n.pool.knows(f) {
			expected.most[f] = max(markers[f], 1)
		}
	}
	n.ledger.expect(expected, now)
}

// folderChanged takes the news of a scan or an event.
func (n *network) folderChanged(update hostlocal.Update, now time.Time) {
	n.folder, n.folderErr, n.seenAt = update.Status, update.Err, now
	if update.Gap {
		n.reuse[ipv4].forget()
		n.reuse[ipv6].forget()
	}
	if !update.Synced {
		return
	}
	if len(n.ledger.files) == 0 && len(update.Changes) > 8 { // spares a first scan the maps' growth
		n.ledger.files, n.ledger.owners = make(map[netip.Addr]*file, len(update.Changes)), make(map[hostlocal.Owner]holding, len(update.Changes))
	}
	n.markers = append(n.markers[:0], update.Markers...)
	n.updateExpectation(now)
	for _, change := range update.Changes {
		n.fileChanged(change, now)
	}
	n.learnFromMarkers(now)
	n.age(now)
}

func (n *network) fileChanged(change hostlocal.Change, now time.Time) {
	addr, f := change.Addr, familyOf(change.Addr)
	switch change.Kind {
	case hostlocal.Allocated:
		n.allocations[f]++
		n.reuse[f].allocated(addr, change.Timed, now)
	case hostlocal.Released:
		n.releases[f]++
		n.reuse[f].released(addr, change.Timed, now)
	}
	if old := n.ledger.files[addr]; old != nil {
		n.removeFile(addr, old, now)
	}
	if change.Kind == hostlocal.Released {
		return
	}
	written := now
	if !change.Timed && !change.Modified.IsZero() && change.Modified.Before(now) {
		written = change.Modified
	}
	if change.Kind != hostlocal.Rewritten && (change.Timed || written.After(n.newestFile[f].at)) {
		n.newestFile[f] = dated{addr, written}
	}
	n.addFile(addr, &file{Content: change.Content, written: written}, now)
}

func (n *network) addFile(addr netip.Addr, f *file, now time.Time) {
	n.ledger.add(addr, f, now)
	n.pool.count(addr, 1)
	if n.leaks != nil {
		n.leaks.fileAdded(addr, f, now)
	}
	n.learnFromAddress(addr, now)
}

func (n *network) removeFile(addr netip.Addr, f *file, now time.Time) {
	n.ledger.remove(addr, f, now)
	n.pool.count(addr, -1)
	if n.leaks != nil {
		n.leaks.fileRemoved(addr, f, now)
	}
}

// podChanged follows the cluster's replacePod.
func (n *network) podChanged(old, cur *pod, now time.Time) {
	if n.leaks != nil {
		n.leaks.podChanged(old, now)
		n.leaks.podChanged(cur, now)
	}
	if cur != nil {
		n.learnFromPod(cur, now)
	}
	n.age(now)
}

// learnFromPod finds out whether a pod names this network. In an annotation a network has
// the name of its attachment definition, which need not be that of its folder, so a shared
// address counts too.
func (n *network) learnFromPod(p *pod, now time.Time) {
	if slices.Contains(p.requested, n.Name) {
		n.learnName(n.Name, now)
	}
	for _, r := range p.reports {
		if !n.names[r.network] && (r.network == n.Name || n.hasAddress(r.addr)) {
			n.learnName(r.network, now)
		}
	}
}

func (n *network) hasAddress(addr netip.Addr) bool {
	return n.ledger.files[addr] != nil || !n.guessed && n.pool.inSubnet(addr) ||
		slices.ContainsFunc(n.markers, func(marker hostlocal.Marker) bool { return marker.Addr == addr })
}

// learnFromAddress is learnFromPod for an address that is known to be of this network.
func (n *network) learnFromAddress(addr netip.Addr, now time.Time) {
	if anyContains(n.cluster.node.podCIDRs, addr) {
		n.learnName(podNetwork, now)
	}
	for _, c := range n.cluster.byAddr[addr] {
		n.learnName(c.network, now)
	}
}

func (n *network) learnFromMarkers(now time.Time) {
	for _, marker := range n.markers {
		n.learnFromAddress(marker.Addr, now)
	}
}

// learnName records that pods report this network by that name, unless the configuration
// knows better. The primary network needs no annotations, which a pod's author can forge.
func (n *network) learnName(name string, now time.Time) {
	switch {
	case n.names[name], n.role == rolePrimary, len(n.names) == maxNames:
	case name == podNetwork && n.role == roleSecondary:
	case name != n.Name && slices.Contains(n.others, name): // two networks can have the same subnet
	default:
		if n.names[name] = true; n.leaks != nil {
			n.leaks.reviewAll(now)
		}
	}
}

// age lets the time pass. Without a watch it passes only until the last scan, since a
// state has lasted only as long as it was seen to.
func (n *network) age(now time.Time) {
	if !n.folder.Watching {
		now = n.seenAt
	}
	n.ledger.age(now)
	if n.leaks != nil {
		n.leaks.age(now)
	}
}

// stop freezes the figures, which nothing will correct from now on.
func (n *network) stop(now time.Time) {
	if n.folder.Watching {
		n.folder.Watching, n.seenAt = false, now
	}
}
