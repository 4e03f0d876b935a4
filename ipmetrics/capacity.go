package ipmetrics

import (
	"fmt"
	"iter"
	"math"
	"math/big"
	"net/netip"
	"slices"
)

// A pool is the ranges that a network allocates from. The zero pool is unknown.
type pool struct {
	ranges   []Range // complete, and with no overlap
	fromNode bool    // they are the Node's, and so may be those of another network
	capacity [2]*big.Int
	assigned [2]float64 // the subnets' sizes as netd counts them
}

func newPool(ranges []Range) (pool, error) {
	var p pool
	for i, r := range ranges {
		if err := p.add(r); err != nil {
			return pool{}, fmt.Errorf("Options.Ranges[%d]: %w", i, err)
		}
	}
	return p, nil
}

// nodePool passes over a CIDR that host-local could not allocate from.
func nodePool(cidrs []string) pool {
	p := pool{fromNode: true}
	for _, cidr := range cidrs {
		if subnet, err := netip.ParsePrefix(cidr); err == nil {
			_ = p.add(Range{Subnet: subnet.Masked()})
		}
	}
	return p
}

func (p *pool) add(r Range) error {
	r, err := r.complete()
	if err != nil {
		return err
	}
	for _, other := range p.ranges {
		if r.spans(other.Start) || other.spans(r.Start) {
			return fmt.Errorf("%v-%v overlaps %v-%v", r.Start, r.End, other.Start, other.End)
		}
	}
	f, size := familyOf(r.Start), r.size()
	if p.capacity[f] != nil {
		size.Add(size, p.capacity[f])
	}
	p.capacity[f] = size
	if !slices.ContainsFunc(p.ranges, func(other Range) bool { return other.Subnet == r.Subnet }) {
		p.assigned[f] = min(p.assigned[f]+netdSize(r.Subnet), math.MaxUint64)
	}
	p.ranges = append(p.ranges, r)
	return nil
}

// inSubnet reports whether addr belongs to the network, in a range or not.
func (p *pool) inSubnet(addr netip.Addr) bool {
	return slices.ContainsFunc(p.ranges, func(r Range) bool { return r.Subnet.Contains(addr) })
}

// gives reports whether addr is one of those that capacity counts.
func (p *pool) gives(addr netip.Addr) bool {
	for i := range p.ranges {
		if r := &p.ranges[i]; r.spans(addr) {
			return addr != r.Gateway
		}
	}
	return false
}

// foreignTo reports whether the pool is the Node's, and a folder with these
// addresses is another network's.
func (p *pool) foreignTo(addrs iter.Seq[netip.Addr]) (foreign bool) {
	for addr := range addrs {
		if !p.fromNode || p.inSubnet(addr) {
			return false
		}
		foreign = true
	}
	return foreign
}

func (p *pool) dualStack() bool { return p.capacity[ipv4] != nil && p.capacity[ipv6] != nil }

// count fills in the figures that the ranges give.
func (p *pool) count(s *Snapshot, l *ledger) {
	if len(p.ranges) == 0 {
		return
	}
	var taken [2]int64
	for addr := range l.files {
		if p.gives(addr) {
			taken[familyOf(addr)]++
		} else if !p.inSubnet(addr) {
			s.usage(familyOf(addr)).Outside++
		}
	}
	for _, f := range families {
		usage := s.usage(f)
		usage.assigned = figure{float: p.assigned[f], known: true}
		if capacity := p.capacity[f]; capacity != nil && usage.Outside == 0 {
			usage.capacity = bigFigure(capacity)
			usage.free = bigFigure(new(big.Int).Sub(capacity, big.NewInt(taken[f])))
		}
	}
}

func bigFigure(n *big.Int) figure {
	if n.IsUint64() {
		return knownFigure(n.Uint64())
	}
	float, _ := n.Float64()
	return figure{math.MaxUint64, float, true}
}
