package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// NewPodNetwork returns a network in host-local's default folder under root, and puts
// its configuration where a container runtime reads it.
func NewPodNetwork(tb testing.TB, root, name, subnet string) *Network {
	tb.Helper()
	confDir := filepath.Join(root, "etc/cni/net.d")
	Check(tb, os.MkdirAll(confDir, 0o700))
	Check(tb, os.WriteFile(filepath.Join(confDir, "10-pods.conflist"), fmt.Appendf(nil,
		`{"cniVersion":"1.0.0","name":%q,"plugins":[{"type":"ptp","ipam":{"type":"host-local","ranges":[[{"subnet":%q}]]}}]}`, name, subnet), 0o600))
	dataDir := filepath.Join(root, "var/lib/cni/networks")
	Check(tb, os.MkdirAll(dataDir, 0o700))
	return NewNetwork(tb, dataDir, name, Range{Subnet: subnet})
}
