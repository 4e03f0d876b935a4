package cniconf

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
)

// maxRanges bounds the ranges of one network, each of which is compared with the others.
const maxRanges = 1024

// A Range is a range of host-local's configuration. Only Subnet must be set.
type Range struct {
	Subnet     netip.Prefix
	Start, End netip.Addr
	Gateway    netip.Addr
}

// Complete checks r as host-local does, and fills in the defaults.
func (r Range) Complete() (Range, error) {
	switch base := r.Subnet.Addr(); {
	case !r.Subnet.IsValid() || base.Is4In6():
		return r, fmt.Errorf("Range.Subnet is %v: it must be an IPv4 or IPv6 prefix", r.Subnet)
	case r.Subnet != r.Subnet.Masked():
		return r, fmt.Errorf("Range.Subnet is %v: it must have no host bits, like %v", r.Subnet, r.Subnet.Masked())
	case hostBits(r.Subnet) < 2:
		return r, fmt.Errorf("Range.Subnet is %v: it is too small to allocate from", r.Subnet)
	}
	second := r.Subnet.Addr().Next()
	r.Start = cmp.Or(r.Start.Unmap(), second)
	r.End = cmp.Or(r.End.Unmap(), lastHost(r.Subnet))
	r.Gateway = cmp.Or(r.Gateway.Unmap(), second)
	switch {
	case !r.Subnet.Contains(r.Start):
		return r, fmt.Errorf("Range.Start is %v: it must be in Subnet, %v", r.Start, r.Subnet)
	case !r.Subnet.Contains(r.End):
		return r, fmt.Errorf("Range.End is %v: it must be in Subnet, %v", r.End, r.Subnet)
	case r.End.Less(r.Start):
		return r, fmt.Errorf("Range.End is %v: it must not come before Start, %v", r.End, r.Start)
	case r.Gateway.Is4() != r.Start.Is4(): // older versions take one outside the subnet
		return r, fmt.Errorf("Range.Gateway is %v: it must be of the family of Subnet, %v", r.Gateway, r.Subnet)
	}
	return r, nil
}

// Spans reports whether addr lies from a complete range's Start to its End.
func (r *Range) Spans(addr netip.Addr) bool { return !addr.Less(r.Start) && !r.End.Less(addr) }

// Size is the number of addresses that a complete range can give.
func (r *Range) Size() *big.Int {
	n := new(big.Int).SetBytes(r.End.AsSlice())
	n.Sub(n, new(big.Int).SetBytes(r.Start.AsSlice()))
	if !r.Spans(r.Gateway) {
		n.Add(n, big.NewInt(1))
	}
	return n
}

// A Checker checks the ranges of one network as host-local does. The zero Checker is ready.
type Checker struct{ seen []Range }

// Range checks r by itself and against the ranges before it.
func (c *Checker) Range(r Range) error {
	r, err := r.Complete()
	if err != nil {
		return err
	}
	if len(c.seen) == maxRanges {
		return fmt.Errorf("a network can have at most %d ranges", maxRanges)
	}
	for _, other := range c.seen {
		if r.Spans(other.Start) || other.Spans(r.Start) {
			return fmt.Errorf("%v-%v overlaps %v-%v", r.Start, r.End, other.Start, other.End)
		}
	}
	c.seen = append(c.seen, r)
	return nil
}

// Set checks one range set.
func (c *Checker) Set(set []Range) error {
	if len(set) == 0 {
		return errors.New("the range set is empty")
	}
	for _, r := range set {
		if err := c.Range(r); err != nil {
			return err
		}
		if r.Subnet.Addr().Is4() != set[0].Subnet.Addr().Is4() {
			return fmt.Errorf("%v and %v are in one range set, but not of one family", set[0].Subnet, r.Subnet)
		}
	}
	return nil
}

func hostBits(subnet netip.Prefix) int { return subnet.Addr().BitLen() - subnet.Bits() }

func lastHost(subnet netip.Prefix) netip.Addr {
	bytes := subnet.Addr().AsSlice()
	for bit := subnet.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(bytes)
	if last.Is4() {
		return last.Prev()
	}
	return last
}
