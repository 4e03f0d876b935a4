package ipmetrics

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

// partOf24 returns a range in 10.0.0.0/24. An empty text leaves the default.
func partOf24(start, end, gateway string) (r Range) {
	r.Subnet = netip.MustParsePrefix("10.0.0.0/24")
	r.Start, _ = netip.ParseAddr(start)
	r.End, _ = netip.ParseAddr(end)
	r.Gateway, _ = netip.ParseAddr(gateway)
	return r
}

func usageOf(t *testing.T, ranges []Range, used ...netip.Addr) Usage {
	t.Helper()
	p, err := newPool(ranges)
	must(t, err)
	s := newState(p, false)
	s.scanned(scanResult{}, epoch)
	for _, addr := range used {
		s.created(addr, content{}, epoch)
	}
	snapshot := s.snapshot(epoch)
	return *snapshot.usage(familyOf(ranges[0].Subnet.Addr()))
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
	equal(t, "its metric", large.free.float, math.Ldexp(1, 80))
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

func TestCapacityIsAbsentWhileAnAddressLiesOutsideTheRanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2", "fd00::2")
		f.allocate("b", "10.9.0.2", "fd00::3")
		f.poll(newCluster(newNode("10.0.0.0/24", "fd00::/120")).options())
		s := f.Snapshot()
		equal(t, "outside", s.IPv4.Outside, 1)
		wantUnknown(t, "capacity", s.IPv4.Capacity)
		wantUnknown(t, "free", s.IPv4.Free)
		wantKnown(t, "the other family's free", s.IPv6.Free, 252)
		f.remove("10.9.0.2")
		wantKnown(t, "free afterwards", f.after(time.Second).IPv4.Free, 252)
	})
}

func TestAnotherNetworkNeverGetsTheNodesCapacityEvenWhenEmpty(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "10.0.0.2")
	f.watch(newCluster(newNode("10.0.0.0/24", "fd00::/64")).options())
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
	s = f.await("a look at the marker", func(s Snapshot) bool { return s.Rescans["emptied"] == 1 })
	wantUnknown(t, "IPv4 capacity", s.IPv4.Capacity)
}
