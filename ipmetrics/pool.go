package ipmetrics

import (
	"math"
	"math/big"
	"net/netip"
	"slices"

	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
)

// A pool holds a network's range sets, and counts the addresses that are taken from
// each. The zero pool has no ranges.
type pool [2]familyPool

type familyPool struct {
	sets       []rangeSet
	subnets    []netip.Prefix
	subnetSize float64 // as netd counts it
	outside    int     // used addresses in none of the subnets
}

type rangeSet struct {
	ranges    []cniconf.Range // complete
	size      uint64          // or math.MaxUint64, if that is less
	sizeValue float64         // not saturated
	taken     int
}

// newPool takes range sets that have passed a cniconf.Checker.
func newPool(sets [][]cniconf.Range) (p pool) {
	for _, ranges := range sets {
		p[familyOf(ranges[0].Subnet.Addr())].addSet(ranges)
	}
	return p
}

func (p *familyPool) addSet(ranges []cniconf.Range) {
	set, size := rangeSet{size: math.MaxUint64}, new(big.Int)
	for _, r := range ranges {
		r, _ = r.Complete() // it has been checked
		set.ranges = append(set.ranges, r)
		size.Add(size, r.Size())
		if !slices.Contains(p.subnets, r.Subnet) {
			p.subnets = append(p.subnets, r.Subnet)
			p.subnetSize = min(p.subnetSize+netdSize(r.Subnet), math.MaxUint64)
		}
	}
	if set.sizeValue, _ = size.Float64(); size.IsUint64() {
		set.size = size.Uint64()
	}
	p.sets = append(p.sets, set)
}

// netdSize is a subnet's size as netd counts it, with the gateway.
func netdSize(subnet netip.Prefix) float64 {
	size := math.Ldexp(1, subnet.Addr().BitLen()-subnet.Bits())
	if subnet.Addr().Is4() {
		return size - 2
	}
	return size - 1
}

func (p *pool) knows(f family) bool { return len(p[f].sets) > 0 }

// inSubnet reports whether addr belongs to the network, in a range or not.
func (p *pool) inSubnet(addr netip.Addr) bool { return anyContains(p[familyOf(addr)].subnets, addr) }

func anyContains(subnets []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(addr) })
}

// excludes reports whether the family has subnets, and addr is in none of them.
func (p *pool) excludes(addr netip.Addr) bool { return p.knows(familyOf(addr)) && !p.inSubnet(addr) }

// setOf returns the set from which host-local could give addr, or nil.
func (p *pool) setOf(addr netip.Addr) *rangeSet {
	sets := p[familyOf(addr)].sets
	for i := range sets {
		if slices.ContainsFunc(sets[i].ranges, func(r cniconf.Range) bool { return r.Spans(addr) && addr != r.Gateway }) {
			return &sets[i]
		}
	}
	return nil
}

// count takes an address that has come into use if delta is 1, or gone if it is -1.
func (p *pool) count(addr netip.Addr, delta int) {
	if set := p.setOf(addr); set != nil {
		set.taken += delta
	} else if p.excludes(addr) {
		p[familyOf(addr)].outside += delta
	}
}

// fill sets capacity and free. A pod needs an address from each set, so the smallest decides.
func (p *familyPool) fill(out *familyFigures) {
	out.capacity, out.free = known(uint64(math.MaxUint64)), known(uint64(math.MaxUint64))
	out.capacityValue, out.freeValue = math.Inf(1), math.Inf(1)
	for _, set := range p.sets {
		out.capacity.n, out.capacityValue = min(out.capacity.n, set.size), min(out.capacityValue, set.sizeValue)
		out.freeValue = min(out.freeValue, set.sizeValue-float64(set.taken))
		if set.size < math.MaxUint64 {
			out.free.n = min(out.free.n, set.size-uint64(set.taken))
		}
	}
}
