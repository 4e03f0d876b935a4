package ipmetrics

import (
	"cmp"
	"fmt"
	"math/big"
	"net/netip"
)

// A Range is a range of host-local's configuration, with the same defaults.
type Range struct {
	Subnet netip.Prefix
	// Start and End are the first and last address. Default: the subnet's second
	// address, and its last but for IPv4's broadcast address.
	Start, End netip.Addr
	// Gateway is never allocated. Default: the subnet's second address.
	Gateway netip.Addr
}

// complete checks r as host-local does, and fills in the defaults.
func (r Range) complete() (Range, error) {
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

// spans reports whether addr lies from a complete range's Start to its End.
func (r *Range) spans(addr netip.Addr) bool { return !addr.Less(r.Start) && !r.End.Less(addr) }

// size is the number of addresses that a complete range can give.
func (r *Range) size() *big.Int {
	n := new(big.Int).SetBytes(r.End.AsSlice())
	n.Sub(n, new(big.Int).SetBytes(r.Start.AsSlice()))
	if !r.spans(r.Gateway) {
		n.Add(n, big.NewInt(1))
	}
	return n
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
