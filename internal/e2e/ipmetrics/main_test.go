package ipmetrics_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/ipmetrics"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

var dualStack = []testbed.Range{{Subnet: "10.244.0.0/24"}, {Subnet: "fd00:10:244::/64"}}

func rangesOf(configured ...testbed.Range) (ranges []ipmetrics.Range) {
	for _, c := range configured {
		r := ipmetrics.Range{Subnet: netip.MustParsePrefix(c.Subnet)}
		r.Start, _ = netip.ParseAddr(c.Start) // an empty text leaves the default
		r.End, _ = netip.ParseAddr(c.End)
		r.Gateway, _ = netip.ParseAddr(c.Gateway)
		ranges = append(ranges, r)
	}
	return ranges
}

func start(t *testing.T, network *testbed.Network, opts ipmetrics.Options) *ipmetrics.Collector {
	t.Helper()
	collector, err := ipmetrics.New(network.Dir, opts)
	testbed.Check(t, err)
	testbed.Go(t, collector.Run)
	await(t, collector, func(s ipmetrics.Snapshot) bool { return s.Synced })
	return collector
}

type snapshotter interface{ Snapshot() ipmetrics.Snapshot }

func await(t *testing.T, collector snapshotter, ready func(ipmetrics.Snapshot) bool) (s ipmetrics.Snapshot) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if s = collector.Snapshot(); !ready(s) {
			return fmt.Errorf("the figures are %+v", s)
		}
		return nil
	})
	return s
}

func add(t *testing.T, network *testbed.Network, containerID, ifname string) []netip.Addr {
	t.Helper()
	addrs, err := network.Add(t.Context(), containerID, ifname)
	testbed.Check(t, err)
	return addrs
}

// is reports whether a figure is known to be want.
func is(figure func() (uint64, bool), want uint64) bool {
	n, known := figure()
	return known && n == want
}

func faults(s ipmetrics.Snapshot) (n uint64) {
	for _, u := range []ipmetrics.Usage{s.IPv4, s.IPv6} {
		n += u.Ownerless + u.Surplus + u.OwnersWithout + u.Unreadable + u.Outside
	}
	return n + s.ReadErrors
}
