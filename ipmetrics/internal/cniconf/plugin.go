package cniconf

import (
	"cmp"
	"encoding/json" // not v2: host-local ignores the case of names, and allows one twice
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/utils"
)

// hostLocalConf is what matters here of a plugin that calls host-local.
type hostLocalConf struct {
	SubnetFile string `json:"subnetFile"` // flannel's
	IPAM       struct {
		rangeConf               // the old form, which has one range
		Ranges    [][]rangeConf `json:"ranges"`
		DataDir   string        `json:"dataDir"`
	} `json:"ipam"`
}

type rangeConf struct {
	Subnet  string     `json:"subnet"`
	Start   netip.Addr `json:"rangeStart"`
	End     netip.Addr `json:"rangeEnd"`
	Gateway netip.Addr `json:"gateway"`
}

// ipamType returns the IPAM plugin that a plugin calls, if any.
func ipamType(plugin *libcni.PluginConfig) string {
	switch {
	case plugin.Network.Type == "flannel":
		return cmp.Or(plugin.Network.IPAM.Type, "host-local")
	case isEgress(plugin):
		// It is in the chain on every node, and does nothing unless it is switched on.
		var conf struct{ Enabled json.RawMessage }
		if json.Unmarshal(plugin.Bytes, &conf) != nil || strings.Trim(string(conf.Enabled), `"`) != "true" {
			return ""
		}
	}
	return plugin.Network.IPAM.Type
}

// isEgress reports whether plugin is the one by which the AWS VPC CNI gives a pod a
// second address, which is in no status.
func isEgress(plugin *libcni.PluginConfig) bool {
	return plugin.Network.Type == "egress-cni" || plugin.Network.Type == "egress-v4-cni"
}

// networks returns the networks of a chain: one for each plugin that calls host-local.
// If only the ranges are at fault, the network is returned without them, beside the error.
func (r Root) networks(c chain, primary bool) (networks []Network, err error) {
	for _, plugin := range c.plugins {
		ipam := ipamType(plugin)
		if ipam == "host-local" {
			network, failure := r.network(c, plugin, primary && !isEgress(plugin))
			if err = cmp.Or(err, failure); network.Dir != "" {
				networks = append(networks, network)
			}
		}
		primary = primary && ipam == "" // a status has the first address that the chain gives
	}
	return networks, err
}

func (r Root) network(c chain, plugin *libcni.PluginConfig, primary bool) (n Network, err error) {
	if err := utils.ValidateNetworkName(c.name); err != nil {
		return n, err
	}
	var conf hostLocalConf
	if err := json.Unmarshal(plugin.Bytes, &conf); err != nil {
		return n, fmt.Errorf("ipam: %w", err)
	}
	// The folder has the chain's name, whatever the plugin calls itself.
	n = Network{Name: c.name, DataDir: onNode(cmp.Or(conf.IPAM.DataDir, DefaultDataDir)), Primary: primary, Modified: c.modified}
	if n.Dir, err = r.Resolve(filepath.Join(n.DataDir, n.Name)); err != nil {
		return n, err
	}
	if plugin.Network.Type == "flannel" {
		err = r.addFlannelSets(&n, onNode(cmp.Or(conf.SubnetFile, defaultSubnetFile)))
		return n, err
	}
	if n.Sets, err = conf.sets(); err == nil && (len(n.Sets) == 0 || plugin.Network.Type == "antrea") {
		// host-local cannot work with no range, so its caller must add the Node's. Antrea always does.
		n.Sets = append(n.Sets, NodeSets()...)
	}
	return n, err
}

// onNode makes a path absolute. A runtime's working folder, and so a plugin's, is "/".
func onNode(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join("/", path)
}

func (r Root) addFlannelSets(n *Network, subnetFile string) error {
	data, modified, err := r.readFile(subnetFile)
	if errors.Is(err, fs.ErrNotExist) && !n.Primary {
		return nil // the configuration is left over, and flannel does not run
	}
	if err == nil {
		n.Modified = later(n.Modified, modified)
		n.Sets, err = parseSubnetFile(data)
	}
	if err != nil {
		return fmt.Errorf("flannel's subnet file %s: %w", subnetFile, err)
	}
	return nil
}

func (c *hostLocalConf) sets() (sets [][]Template, err error) {
	confs := c.IPAM.Ranges
	if c.IPAM.Subnet != "" {
		confs = slices.Insert(confs, 0, []rangeConf{c.IPAM.rangeConf})
	}
	var checker Checker
	for i, conf := range confs {
		set, err := parseSet(conf, &checker)
		if err != nil {
			return nil, fmt.Errorf("range set %d: %w", i, err)
		}
		sets = append(sets, set)
	}
	return sets, nil
}

func parseSet(confs []rangeConf, checker *Checker) (set []Template, err error) {
	var configured []Range
	for _, conf := range confs {
		t := Template{Start: conf.Start, End: conf.End, Gateway: conf.Gateway}
		switch strings.ToLower(conf.Subnet) { // Calico replaces these two words
		case "usepodcidr":
			t.Source = NodeIPv4
		case "usepodcidripv6":
			t.Source = NodeIPv6
		default:
			if t.Subnet, err = netip.ParsePrefix(conf.Subnet); err != nil {
				return nil, fmt.Errorf("subnet: %w", err)
			}
			configured = append(configured, t.Range)
		}
		set = append(set, t)
	}
	if len(configured) == 0 && len(set) > 0 {
		return set, nil // it can be checked only once the Node is known
	}
	return set, checker.Set(configured)
}
