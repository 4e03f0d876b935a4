package ipmetrics

import "net/netip"

// A family indexes a [2]T that holds one T for IPv4 and one for IPv6.
type family int

const (
	ipv4 family = iota
	ipv6
)

var families = [...]family{ipv4, ipv6}

func familyOf(addr netip.Addr) family {
	if addr.Is4() {
		return ipv4
	}
	return ipv6
}

func (f family) String() string { return [...]string{"ipv4", "ipv6"}[f] }
