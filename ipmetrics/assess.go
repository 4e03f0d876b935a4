package ipmetrics

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// allocationTime is far longer than host-local takes to go through all range sets. A
// marker that is this much older than another is left from an earlier configuration.
const allocationTime = time.Minute

// assess returns the figures that are known now. The caller must not change the suspects.
func (n *network) assess(v view) (out figures, suspects []Suspect) {
	out = figures{Status: n.folder, network: n.label, primary: n.names[podNetwork], running: v.running, apiErrors: n.cluster.apiErrors}
	if !n.folder.Synced {
		return out, nil
	}
	n.age(v.now)
	out.dualStackOwners = uint64(n.ledger.dualStackOwners)
	foreign := n.isForeign()
	for _, f := range families {
		usage := &out.family[f]
		n.ledger.family[f].fill(&usage.Usage)
		usage.Allocations, usage.Releases = n.allocations[f], n.releases[f]
		usage.Reuse, usage.histogram = n.reuse[f].Reuse, n.reuse[f].reuseHistogram
		if foreign && !n.dualStack {
			usage.OwnersWithout = 0 // the Node's two families say nothing of this network
		}
		if !foreign || out.primary { // for a secondary network it is no fault
			usage.Outside = uint64(n.pool[f].outside)
		}
		if !foreign && (!n.fromNode || v.nodeCurrent) {
			n.assessRanges(f, usage, v)
		}
	}
	if len(n.names) > 0 && n.cluster.trustsPods(v) {
		suspects = n.leaks.fill(&out)
	}
	return out, suspects
}

func (n *network) assessRanges(f family, out *familyFigures, v view) {
	if !n.pool.knows(f) {
		out.subnetSizeKnown = out.Used == 0 && (n.pool.knows(ipv4) || n.pool.knows(ipv6))
		return
	}
	out.subnetSize, out.subnetSizeKnown = n.pool[f].subnetSize, true
	if n.allocatesOutside(f) {
		return
	}
	n.pool[f].fill(out)
	// A missing folder is a node's first state, but also what a wrong mount looks like.
	unverified := !n.folder.Present && (n.cluster.connected || n.unmounted) && !n.cluster.trustsPods(v)
	if unverified || n.lacksPodsAddresses() {
		out.free, out.freeValue = optional{}, 0
	}
}

// isForeign reports whether we guessed that the ranges are the Node's, and the addresses
// show that this is another network: none in use is in the Node's pod CIDRs, or if none
// is in use, none of the last ones was.
func (n *network) isForeign() bool {
	if !n.guessed || n.lastAllocation().Before(n.rangesSince()) {
		return false
	}
	if len(n.ledger.files) == 0 {
		return len(n.markers) > 0 && !slices.ContainsFunc(n.markers, func(m hostlocal.Marker) bool { return n.pool.inSubnet(m.Addr) })
	}
	return !slices.ContainsFunc(families[:], func(f family) bool { return n.pool.knows(f) && n.ledger.family[f].used > n.pool[f].outside })
}

// allocatesOutside reports whether the plugin's last allocation shows that its ranges are
// not ours. A file that is left from earlier ranges shows nothing.
func (n *network) allocatesOutside(f family) bool {
	latest, since := n.lastAllocation(), n.rangesSince()
	outside := func(last dated) bool { return n.pool.setOf(last.addr) == nil && !last.at.Before(since) }
	if len(n.markers) == 0 {
		newest := n.newestFile[f]
		return n.ledger.files[newest.addr] != nil && outside(newest)
	}
	return slices.ContainsFunc(n.markers, func(m hostlocal.Marker) bool {
		return familyOf(m.Addr) == f && latest.Sub(m.Modified) < allocationTime && outside(dated{m.Addr, m.Modified})
	})
}

// lastAllocation returns when the plugin last gave an address, or zero if it never has.
func (n *network) lastAllocation() (latest time.Time) {
	if len(n.markers) == 0 {
		return later(n.newestFile[ipv4].at, n.newestFile[ipv6].at)
	}
	for _, marker := range n.markers {
		latest = later(latest, marker.Modified)
	}
	return latest
}

// rangesSince returns when the ranges took effect, or zero if that is unknown. A Node's
// pod CIDRs never change, so new ones are as old as the Node.
func (n *network) rangesSince() time.Time {
	if n.fromNode && (!n.guessed || n.names[podNetwork]) {
		return later(n.Modified, n.cluster.node.created)
	}
	return n.Modified
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// lacksPodsAddresses reports whether the folder shows no allocation at all, although pods
// have addresses that should be in it. The plugin then keeps its files somewhere else, or
// has lost them.
func (n *network) lacksPodsAddresses() bool {
	if n.leaks == nil || len(n.ledger.files) > 0 || len(n.markers) > 0 {
		return false
	}
	return n.leaks.anyFileless() || n.guessed && n.cluster.addressed > 0
}

// problem returns what keeps this network's figures from being current, if anything.
func (n *network) problem() error {
	switch {
	case n.folderErr != nil:
		return fmt.Errorf("network %q: %w", n.label, n.folderErr)
	case n.folder.Synced && !n.folder.Present && n.lacksPodsAddresses():
		return fmt.Errorf("network %q: pods have addresses, but the folder %q is missing: check the path and the mounts", n.label, n.Dir)
	}
	return nil
}
