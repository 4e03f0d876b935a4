package cniconf

import (
	"net/netip"
	"slices"
	"time"
)

// DefaultDataDir holds the networks' folders, unless the configuration names another.
const DefaultDataDir = "/var/lib/cni/networks"

// A Network is one that uses host-local.
type Network struct {
	Name    string
	DataDir string // as the node names it
	Dir     string // the network's folder, as this process reaches it
	Sets    [][]Template
	// Primary is true if the addresses are those of the pods' statuses.
	Primary bool
	// Modified is when the files that give the ranges were last written.
	Modified time.Time
}

// A Source says where a range's subnet comes from.
type Source int

// The sources of a subnet.
const (
	Configured Source = iota
	NodeIPv4          // the Node's IPv4 pod CIDR
	NodeIPv6          // the Node's IPv6 pod CIDR
)

// A Template is a Range whose Subnet may be filled in at run time.
type Template struct {
	Range
	Source Source
}

func (t Template) isIPv4() bool { return t.Source == NodeIPv4 || t.Subnet.Addr().Is4() }

// NodeSets returns the range sets of a network that uses each of the Node's pod CIDRs.
func NodeSets() [][]Template { return [][]Template{{{Source: NodeIPv4}}, {{Source: NodeIPv6}}} }

// FromNode reports whether a range comes from the Node.
func (n *Network) FromNode() bool {
	return slices.ContainsFunc(slices.Concat(n.Sets...), func(t Template) bool { return t.Source != Configured })
}

// RangeSets returns the range sets on a Node with these pod CIDRs. It leaves out a whole
// family if one of its sets is unknown or unusable, since that one may run out first.
func (n *Network) RangeSets(podCIDRs []netip.Prefix) (sets [][]Range) {
	var checker Checker
	unknown := map[bool]bool{} // by whether the family is IPv4
	for _, templates := range n.Sets {
		set := make([]Range, len(templates))
		for i, t := range templates {
			set[i] = t.fill(podCIDRs)
		}
		if checker.Set(set) == nil {
			sets = append(sets, set)
		} else {
			unknown[templates[0].isIPv4()] = true
		}
	}
	return slices.DeleteFunc(sets, func(set []Range) bool { return unknown[set[0].Subnet.Addr().Is4()] })
}

func (t Template) fill(podCIDRs []netip.Prefix) Range {
	for _, cidr := range podCIDRs { // a Node has at most one of each family
		if t.Source != Configured && cidr.Addr().Is4() == t.isIPv4() {
			t.Subnet = cidr
		}
	}
	return t.Range
}
