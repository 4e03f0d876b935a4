package ipmetrics_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestIPExporter(t *testing.T) {
	binary := testbed.Build(t, "ipexporter")
	t.Run("follows networks as they come and go", func(t *testing.T) { followsNetworks(t, binary) })
	t.Run("says in one line what is wrong", func(t *testing.T) { refusesBadFlags(t, binary) })
	t.Run("prints a hostile name as text", func(t *testing.T) {
		dataDir := t.TempDir()
		testbed.Check(t, os.Mkdir(filepath.Join(dataDir, "a\x1b[2J\n%s\"\xff"), 0o755))
		exporter := testbed.Start(t, binary, "-data-dir", dataDir, "-listen", "127.0.0.1:0")
		testbed.Eventually(t, func() error { return contains(exporter.Stdout(t), `following "a\x1b[2J\n%s\"\xff"`) })
		if status := exporter.Stop(t, os.Interrupt); status != 0 {
			t.Errorf("the exit status is %d", status)
		}
	})
}

func contains(text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("no %q in:\n%s", part, text)
	}
	return nil
}

func followsNetworks(t *testing.T, binary string) {
	t.Helper()
	dataDir, address := t.TempDir(), testbed.FreeAddress(t)
	add(t, testbed.NewNetwork(t, dataDir, "pods", dualStack...), "a", "eth0")
	exporter := testbed.Start(t, binary, "-data-dir", dataDir, "-listen", address, "-subnet", "pods=10.244.0.0/24")
	awaitLine := func(line string, present bool) {
		testbed.Eventually(t, func() error {
			text, err := testbed.Get(t, "http://"+address+"/metrics")
			if err == nil && strings.Contains(text, line) != present {
				err = fmt.Errorf("want %q to be present: %v, in:\n%s", line, present, text)
			}
			return err
		})
	}
	awaitLine(`nodekit_ip_addresses_free{family="ipv4",network="pods"} 252`, true)
	awaitLine(`nodekit_ip_owners_dual_stack{network="pods"} 1`, true)

	storage := testbed.NewNetwork(t, dataDir, "storage", testbed.Range{Subnet: "192.168.0.0/24"})
	add(t, storage, "a", "net1")
	awaitLine(`nodekit_ip_addresses_used{family="ipv4",network="storage"} 1`, true)
	testbed.Check(t, os.RemoveAll(storage.Dir))
	awaitLine(`network="storage"`, false)

	if status := exporter.Stop(t, syscall.SIGTERM); status != 0 || exporter.Stderr(t) != "" {
		t.Errorf("the exit status is %d, after %q", status, exporter.Stderr(t))
	}
}

func refusesBadFlags(t *testing.T, binary string) {
	t.Helper()
	top := t.TempDir()
	dataDir := filepath.Join(top, "networks")
	network := testbed.NewNetwork(t, dataDir, "pods", dualStack...)
	add(t, network, "a", "eth0")
	for want, args := range map[string][]string{
		"not defined: -nonsense":           {"-nonsense"},
		"no such file or directory":        {"-data-dir", filepath.Join(top, "missing")},
		"is one network's folder":          {"-data-dir", network.Dir},
		`holds the networks ["pods"]`:      {"-data-dir", top},
		"want NETWORK=CIDR":                {"-subnet", "10.244.0.0/24"},
		`no network "pod" among ["pods"]`:  {"-subnet", "pod=10.244.0.0/24"},
		"no host bits, like 10.244.0.0/24": {"-subnet", "pods=10.244.0.1/24"},
		"-listen: ":                        {"-listen", "127.0.0.1"},
	} {
		exporter := testbed.Start(t, binary, append([]string{"-data-dir", dataDir, "-listen", "127.0.0.1:0"}, args...)...)
		status, stderr := exporter.Wait(t), exporter.Stderr(t)
		if status != 1 || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%q gave status %d and %q, want 1 and one line with %q", args, status, stderr, want)
		}
	}
}
