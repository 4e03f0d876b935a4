package ipmetrics

import (
	"slices"

	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// figures holds everything that a Snapshot or a scrape shows of one network, apart from
// the suspects. It can be compared, so that a scrape can tell that nothing has changed.
type figures struct {
	hostlocal.Status
	network         string
	primary         bool
	running         bool
	apiErrors       uint64
	dualStackOwners uint64
	family          [2]familyFigures
}

// familyFigures is a Usage, and what only the metrics show.
type familyFigures struct {
	Usage
	capacityValue, freeValue float64 // as Capacity and Free, but not saturated
	subnetSize               float64 // of all subnets together, as netd counts it
	subnetSizeKnown          bool
	unclaimed                uint64 // known when Leaked is
	histogram                reuseHistogram
}

func (f *figures) snapshot(suspects []Suspect) Snapshot {
	rescans := make(map[string]uint64, len(f.Scans))
	for i, reason := range hostlocal.ScanReasons() {
		rescans[reason] = f.Scans[i]
	}
	return Snapshot{
		Network: f.network, Primary: f.primary, Synced: f.Synced,
		IPv4: f.family[ipv4].Usage, IPv6: f.family[ipv6].Usage,
		DualStackOwners: f.dualStackOwners, Suspects: slices.Clone(suspects),
		FolderPresent: f.Present, Watching: f.Watching,
		Rescans: rescans, ReadErrors: f.ReadErrors, APIErrors: f.apiErrors,
	}
}
