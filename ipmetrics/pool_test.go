package ipmetrics

import (
	"errors"
	"math"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// partOf24 returns a range in 10.0.0.0/24. An empty text leaves the default.
func partOf24(start, end, gateway string) (r Range) {
	r.Subnet = netip.MustParsePrefix("10.0.0.0/24")
	r.Start, _ = netip.ParseAddr(start)
	r.End, _ = netip.ParseAddr(end)
	r.Gateway, _ = netip.ParseAddr(gateway)
	return r
}

func usageOf(t *testing.T, ranges []Range, used ...netip.Addr) familyFigures {
	t.Helper()
	c := newCore(t, Options{Ranges: ranges})
	for _, addr := range used {
		c.change(hostlocal.Change{Kind: hostlocal.Found, Addr: addr})
	}
	c.newestFile = [2]dated{} // these are left over, so they do not put the ranges in doubt
	all, _ := c.figures()
	return all.family[familyOf(ranges[0].Subnet.Addr())]
}

func TestCapacityIsWhatHostLocalCanGive(t *testing.T) {
	for name, test := range map[string]struct {
		ranges []Range
		want   uint64
	}{
		"/24":                 {subnets("10.0.0.0/24"), 253},
		"/30":                 {subnets("10.0.0.0/30"), 1},
		"/0":                  {subnets("0.0.0.0/0"), 1<<32 - 3},
		"/120":                {subnets("fd00::/120"), 254},
		"/64":                 {subnets("fd00::/64"), math.MaxUint64 - 1},
		"/48":                 {subnets("fd00::/48"), math.MaxUint64},
		"two /64s":            {subnets("fd00::/64", "fd01::/64"), math.MaxUint64},
		"two subnets":         {subnets("10.0.0.0/24", "10.0.1.0/25"), 253 + 125},
		"inclusive":           {[]Range{partOf24("10.0.0.10", "10.0.0.20", "")}, 11},
		"gateway inside":      {[]Range{partOf24("10.0.0.10", "10.0.0.20", "10.0.0.20")}, 10},
		"gateway elsewhere":   {[]Range{partOf24("", "", "192.0.2.1")}, 254},
		"only the gateway":    {[]Range{partOf24("", "10.0.0.1", "")}, 0},
		"made from a net.IP":  {[]Range{partOf24("::ffff:10.0.0.250", "", "")}, 5},
		"two parts of subnet": {[]Range{partOf24("", "10.0.0.9", ""), partOf24("10.0.0.250", "", "")}, 8 + 5},
	} {
		wantKnown(t, name, usageOf(t, test.ranges).Capacity, test.want)
	}
}

func TestFreeSaturatesOnlyWhereItIsThatLarge(t *testing.T) {
	used := netip.MustParseAddr("fd00::2")
	wantKnown(t, "free in a /64", usageOf(t, subnets("fd00::/64"), used).Free, math.MaxUint64-2)
	large := usageOf(t, subnets("fd00::/48"), used)
	wantKnown(t, "free in a /48", large.Free, math.MaxUint64)
	equal(t, "its metric", large.freeValue, math.Ldexp(1, 80))
}

func TestFreeEqualsACountOfRandomRanges(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 7))
	at := func(host int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(host)}) }
	for range 500 {
		a, b, gateway := random.IntN(32), random.IntN(32), random.IntN(32)
		var used []netip.Addr
		var free uint64
		for host := range 32 {
			if random.IntN(3) == 0 {
				used = append(used, at(host))
			} else if min(a, b) <= host && host <= max(a, b) && host != gateway {
				free++
			}
		}
		r := Range{netip.MustParsePrefix("10.0.0.0/27"), at(min(a, b)), at(max(a, b)), at(gateway)}
		wantKnown(t, "free", usageOf(t, []Range{r}, used...).Free, free)
	}
}

func TestCapacityIsUnknownOnlyWhileThePluginAllocatesOutsideTheRanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2", "fd00::2")
		f.allocate("b", "10.9.0.2", "fd00::3")
		f.mark("10.9.0.2", "fd00::3")
		f.poll(newAPI(newNode("10.0.0.0/24", "fd00::/120")).options())
		s := f.Snapshot()
		equal(t, "outside", s.IPv4.Outside, 1)
		wantUnknown(t, "capacity", s.IPv4.Capacity)
		wantUnknown(t, "free", s.IPv4.Free)
		wantKnown(t, "the other family's free", s.IPv6.Free, 252)

		f.allocate("c", "10.0.0.3")
		f.mark("10.0.0.3")
		s = f.after(time.Second)
		equal(t, "outside", s.IPv4.Outside, 1)
		wantKnown(t, "free beside a file of the old CIDR", s.IPv4.Free, 251)
		f.remove("10.9.0.2", "10.0.0.3")
		wantKnown(t, "free afterwards", f.after(time.Second).IPv4.Free, 252)
	})
}

func TestANodeThatComesBackWithANewCIDRHasItsCapacityAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, api := newFixture(t), newAPI(newNode("10.9.0.0/24"))
		f.allocate("old", "10.9.0.2")
		f.mark("10.9.0.2")
		backdate(t, f.path("last_reserved_ip.0"), time.Hour)
		f.poll(api.options())
		node := newNode("10.0.0.0/25")
		node.CreationTimestamp = metav1.Now()
		testkit.Check(t, errors.Join(api.Tracker().Delete(nodesResource, "", nodeName), api.Tracker().Add(node)))
		usage := f.after(0).IPv4
		wantKnown(t, "free", usage.Free, 125)
		equal(t, "outside", usage.Outside, 1)
	})
}

func TestAnAllocationInTheSubnetButOutsideTheRangeMakesCapacityUnknown(t *testing.T) {
	f := newFixture(t)
	f.watch(Options{Ranges: []Range{partOf24("10.0.0.10", "10.0.0.19", "")}})
	f.allocate("a", "10.0.0.20")
	f.mark("10.0.0.20")
	f.await("unknown capacity", func(s Snapshot) bool { return s.IPv4.Used == 1 && !s.IPv4.capacity.known })
	f.mark("10.0.0.10")
	f.await("capacity", func(s Snapshot) bool { return s.IPv4.free == known(10) })
}

func TestWithNoMarkerTheNewestFileShowsWhereThePluginAllocates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("old", "10.9.0.2")
		f.allocate("new", "10.0.0.2")
		backdate(t, f.path("10.9.0.2"), 2*time.Hour)
		backdate(t, f.path("10.0.0.2"), time.Hour)
		f.poll(Options{Ranges: subnets("10.0.0.0/24")})
		wantKnown(t, "free", f.Snapshot().IPv4.Free, 252)
		f.allocate("newer", "10.9.0.3")
		wantUnknown(t, "free", f.after(time.Second).IPv4.Free)
		f.remove("10.9.0.3")
		wantKnown(t, "free", f.after(time.Second).IPv4.Free, 252)
	})
}

func TestAMarkerOfARangeSetThatIsGoneIsIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.mark("10.0.0.2", "10.9.0.2")
		backdate(t, f.path("last_reserved_ip.0"), 0)
		backdate(t, f.path("last_reserved_ip.1"), time.Hour)
		f.poll(Options{Ranges: subnets("10.0.0.0/24")})
		wantKnown(t, "free", f.Snapshot().IPv4.Free, 253)
	})
}

func TestAFamilyThatTheNodeLacksIsNotOutside(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2", "fd00::2")
		f.mark("10.0.0.2", "fd00::2")
		f.poll(newAPI(newNode("10.0.0.0/24")).options())
		s := f.Snapshot()
		equal(t, "IPv6 used, outside", []uint64{s.IPv6.Used, s.IPv6.Outside}, []uint64{1, 0})
		wantUnknown(t, "IPv6 capacity", s.IPv6.Capacity)
		wantKnown(t, "IPv4 free", s.IPv4.Free, 252)
		equal(t, "netd has an IPv6 size", strings.Contains(scrape(t, f.Netd()), "ipv6_assigned_count"), false)
	})
}

func TestWithSeveralSetsOfAFamilyTheEmptiestDecides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.poll(Options{RangeSets: [][]Range{{partOf24("10.0.0.10", "10.0.0.12", "")}, {partOf24("10.0.0.20", "10.0.0.21", "")}}})
		wantKnown(t, "capacity", f.Snapshot().IPv4.Capacity, 2)
		f.allocate("a", "10.0.0.10", "10.0.0.20")
		s := f.after(time.Minute)
		wantKnown(t, "free", s.IPv4.Free, 1)
		equal(t, "surplus", s.IPv4.Surplus, 0)
		f.allocate("a", "10.0.0.11", "10.0.0.12")
		s = f.after(time.Minute)
		wantKnown(t, "free with the larger set full", s.IPv4.Free, 0)
		equal(t, "surplus", s.IPv4.Surplus, 2)
	})
}

func TestWithNoRangesTheMarkersSayHowManyAddressesAPodTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2", "10.0.1.2")
		f.mark("10.0.0.2", "10.0.1.2")
		f.poll(Options{})
		equal(t, "surplus", f.after(time.Minute).IPv4.Surplus, 0)
		f.remove("last_reserved_ip.1")
		f.write("last_reserved_ip.0.bak", "10.0.0.2")
		equal(t, "surplus with one marker", f.after(time.Minute).IPv4.Surplus, 1)
	})
}

func TestFreeIsUnknownIfTheFolderLacksThePodsAddresses(t *testing.T) {
	running := newPod("a", corev1.PodRunning, "10.0.0.2")
	for name, test := range map[string]struct {
		api             fakeAPI
		ranges          []Range
		present, noPods bool
		known           bool
		err             string
	}{
		"missing":              {api: newAPI(newNode("10.0.0.0/24"), running), err: "is missing"},
		"missing, with ranges": {api: newAPI(running), ranges: subnets("10.0.0.0/24"), err: "is missing"},
		"never used":           {api: newAPI(newNode("10.0.0.0/24"), running), present: true},
		"pods not watched":     {api: newAPI(newNode("10.0.0.0/24")), noPods: true},
		"a new node":           {api: newAPI(newNode("10.0.0.0/24"), newPod("a", corev1.PodPending)), known: true},
		"another network's":    {api: newAPI(running), ranges: subnets("10.9.0.0/24"), known: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				if !test.present {
					f.dir = f.path("missing")
				}
				opts := test.api.options()
				opts.Ranges, opts.DetectLeaks = test.ranges, !test.noPods
				f.poll(opts)
				wantKnown(t, "capacity", f.Snapshot().IPv4.Capacity, 253)
				equal(t, "free is known", f.Snapshot().IPv4.free.known, test.known)
				if test.err == "" {
					testkit.Check(t, f.Err())
				} else {
					testkit.ErrorContains(t, f.Err(), test.err, f.dir)
				}
			})
		})
	}
}

// backdate makes a file as old as that, by the clock of a synctest bubble if there is one.
func backdate(t *testing.T, path string, age time.Duration) {
	t.Helper()
	testkit.Check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
}

func TestAnotherNetworkNeverGetsTheNodesCapacityEvenWhenEmpty(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "10.0.0.2")
	f.watch(newAPI(newNode("10.0.0.0/24", "fd00::/64")).options())
	f.await("the Node", func(s Snapshot) bool { return s.IPv6.capacity.known })

	f.allocate("b", "192.168.0.2")
	f.write("last_reserved_ip.0", "192.168.0.2")
	f.remove("10.0.0.2")
	s := f.await("only the other address", func(s Snapshot) bool { return s.IPv4.Releases == 1 })
	wantUnknown(t, "IPv6 capacity", s.IPv6.Capacity)
	equal(t, "outside, since this was the pods' network", s.IPv4.Outside, 1)
	f.remove("192.168.0.2")
	s = f.awaitUsed(0, 0)
	wantUnknown(t, "IPv4 capacity", s.IPv4.Capacity)

}
