package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"testing"
)

// A Range is one range in host-local's configuration.
type Range struct {
	Subnet  string `json:"subnet"`
	Start   string `json:"rangeStart,omitempty"`
	End     string `json:"rangeEnd,omitempty"`
	Gateway string `json:"gateway,omitempty"`
}

// A Network is served by the real host-local plugin. It is safe for concurrent use.
type Network struct {
	// Dir is the network's folder, which the plugin makes at its first call.
	Dir string

	plugin string
	config []byte
}

// NewNetwork returns a network under dataDir on which each owner gets one
// address from each range.
func NewNetwork(tb testing.TB, dataDir, name string, ranges ...Range) *Network {
	tb.Helper()
	type ipam struct {
		Type    string    `json:"type"`
		DataDir string    `json:"dataDir"`
		Ranges  [][]Range `json:"ranges"`
	}
	config := struct {
		Version string `json:"cniVersion"`
		Name    string `json:"name"`
		IPAM    ipam   `json:"ipam"`
	}{"1.0.0", name, ipam{Type: "host-local", DataDir: dataDir}}
	for _, r := range ranges {
		config.IPAM.Ranges = append(config.IPAM.Ranges, []Range{r})
	}
	encoded, err := json.Marshal(config)
	Check(tb, err)
	return NetworkFrom(tb, filepath.Join(dataDir, name), encoded)
}

// NetworkFrom returns the network that host-local serves when it is given config. dir is
// the folder that config leads to.
func NetworkFrom(tb testing.TB, dir string, config []byte) *Network {
	tb.Helper()
	return &Network{Dir: dir, plugin: Component(tb, "host-local"), config: config}
}

// Add allocates addresses for a container's interface. It fails when a range is full.
func (n *Network) Add(ctx context.Context, containerID, ifname string) ([]netip.Addr, error) {
	out, err := n.call(ctx, "ADD", containerID, ifname)
	if err != nil {
		return nil, err
	}
	var result struct {
		IPs []struct{ Address netip.Prefix }
	}
	if err := json.Unmarshal(out, &result); err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	for _, ip := range result.IPs {
		addrs = append(addrs, ip.Address.Addr())
	}
	return addrs, nil
}

// Del releases the addresses of a container's interface.
func (n *Network) Del(ctx context.Context, containerID, ifname string) error {
	_, err := n.call(ctx, "DEL", containerID, ifname)
	return err
}

func (n *Network) call(ctx context.Context, command, containerID, ifname string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, n.plugin)
	cmd.Stdin = bytes.NewReader(n.config)
	cmd.Env = []string{
		"CNI_COMMAND=" + command, "CNI_CONTAINERID=" + containerID, "CNI_IFNAME=" + ifname,
		"CNI_NETNS=" + filepath.Join(n.Dir, "no-namespace"), "CNI_PATH=" + filepath.Dir(n.plugin),
	}
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("host-local %s: %w: %s", command, err, out)
	}
	return out, nil
}
