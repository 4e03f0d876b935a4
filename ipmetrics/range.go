package ipmetrics

import "net/netip"

// A Range is a range of host-local's configuration, with the same defaults and the same JSON.
type Range struct {
	Subnet netip.Prefix `json:"subnet"`
	// Start is the first address. Default: the subnet's second.
	Start netip.Addr `json:"rangeStart,omitzero"`
	// End is the last address. Default: the subnet's last, or for IPv4 the one before it.
	End netip.Addr `json:"rangeEnd,omitzero"`
	// Gateway is never allocated. Default: the subnet's second address.
	Gateway netip.Addr `json:"gateway,omitzero"`
}

// Equal reports whether r == other. It lets go-cmp compare Ranges.
func (r Range) Equal(other Range) bool { return r == other }
