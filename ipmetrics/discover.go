package ipmetrics

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// A Host says where the node's files are. The zero Host is that of a process on the
// node itself.
type Host struct {
	// Root is the folder under which the node's paths are mounted, such as /host. Links
	// are followed as on the node, so an absolute one stays inside Root. Default: none.
	Root string
	// ConfDir is the folder of the CNI configuration, as the node names it.
	// Default: /etc/cni/net.d.
	ConfDir string
}

// complete checks h, and fills in the defaults.
func (h Host) complete() (Host, error) {
	h.ConfDir = cmp.Or(h.ConfDir, "/etc/cni/net.d")
	if h.Root == "" {
		return h, nil
	}
	var err error
	if h.Root, err = filepath.Abs(h.Root); err != nil {
		return h, fmt.Errorf("Host.Root: %w", err)
	}
	if info, err := os.Stat(h.Root); err != nil {
		return h, fmt.Errorf("Host.Root: %w", err)
	} else if !info.IsDir() {
		return h, fmt.Errorf("Host.Root is %q: it must be a folder", h.Root)
	}
	return h, nil
}

// A Network is a CNI network that uses host-local.
type Network struct {
	Name string
	// Dir is the network's folder as this process reaches it, so it is under Host.Root.
	// The plugin makes it when it is first called.
	Dir string
	// RangeSets holds the configured ranges. A pod takes one address from each set. It
	// lacks any family whose ranges come from the Node.
	RangeSets [][]Range
	// FromNode is true if host-local is given the Node's pod CIDRs at run time.
	FromNode bool
	// Primary is true for the network that gives pods the addresses in their status.
	Primary bool
}

// Discover reads a node's CNI configuration and returns the networks that use
// host-local, in the order of their files. The primary one, if it is among them, is the
// first. A node without host-local gives no networks and no error.
//
// The error names each broken file. The networks of the other files are returned with
// it, and so is a network of which only the ranges are unknown.
func Discover(host Host) ([]Network, error) {
	host, err := host.complete()
	if err != nil {
		return nil, fmt.Errorf("ipmetrics: %w", err)
	}
	config, err := cniconf.Read(cniconf.Root(host.Root), host.ConfDir)
	var networks []Network
	for _, found := range config.Networks {
		network := Network{Name: found.Name, Dir: found.Dir, FromNode: found.FromNode(), Primary: found.Primary}
		for _, ranges := range found.RangeSets(nil) {
			set := make([]Range, len(ranges))
			for i, r := range ranges {
				set[i] = Range(r)
			}
			network.RangeSets = append(network.RangeSets, set)
		}
		networks = append(networks, network)
	}
	return networks, prefixed(err)
}

// Networks returns the sorted names of the folders in host-local's dataDir, which is
// usually /var/lib/cni/networks. Each can be given to [New]. It reads no configuration;
// [Discover] does.
//
// host-local makes both folders when it first allocates. Until then the error is an
// [io/fs.ErrNotExist].
func Networks(dataDir string) ([]string, error) {
	names, err := hostlocal.Networks(dataDir)
	return names, prefixed(err)
}

// prefixed names this package in an error, if there is one.
func prefixed(err error) error {
	if err != nil {
		return fmt.Errorf("ipmetrics: %w", err)
	}
	return nil
}
