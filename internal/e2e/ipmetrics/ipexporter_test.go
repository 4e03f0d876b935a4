package ipmetrics_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestIPExporter(t *testing.T) {
	binary := testbed.Build(t, "ipexporter")
	t.Run("follows networks as they come and go", func(t *testing.T) { followsNetworks(t, binary) })
	t.Run("takes ranges from the Node", func(t *testing.T) { readsTheNode(t, binary) })
	t.Run("does not time a reuse while it is stopped", func(t *testing.T) { survivesAStall(t, binary) })
	t.Run("says in one line what is wrong", func(t *testing.T) { refusesBadFlags(t, binary) })
	t.Run("logs a hostile name as text", func(t *testing.T) {
		h := host(t.TempDir())
		h.write(t, "/etc/cni/net.d/a\x1b[2J\n%s\xff.conf", "{")
		e := startExporter(t, binary, h)
		e.await(t, "nodekit_ip_healthy 0", true)
		if status, log := e.Stop(t, os.Interrupt), e.Stderr(t); status != 0 || !strings.Contains(log, "x1b[2J") || strings.Contains(log, "\x1b") {
			t.Errorf("the exit status is %d, after %q", status, log)
		}
	})
}

type exporter struct {
	*testbed.Process
	address string
}

func startExporter(t *testing.T, binary string, h host, args ...string) exporter {
	t.Helper()
	address := testbed.FreeAddress(t)
	return exporter{testbed.Start(t, binary, append(args, "-root", string(h), "-listen", address)...), address}
}

// await waits until the metrics have a text, or lack it.
func (e exporter) await(t *testing.T, text string, present bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		metrics, err := testbed.Get(t, "http://"+e.address+"/metrics")
		if err == nil && strings.Contains(metrics, text) != present {
			err = fmt.Errorf("want %q to be present: %v, in:\n%s", text, present, metrics)
		}
		return err
	})
}

func followsNetworks(t *testing.T, binary string) {
	t.Helper()
	h := host(t.TempDir())
	pods := h.configure(t, `"ranges": [[{"subnet": "10.244.0.0/24"}], [{"subnet": "fd00::/64"}]]`)
	add(t, pods, "a", "eth0")
	e := startExporter(t, binary, h)
	e.await(t, `nodekit_ip_addresses_free{family="ipv4",network="pods"} 252`, true)
	e.await(t, `nodekit_ip_owners_dual_stack{network="pods"} 1`, true)

	testbed.Check(t, os.CopyFS(filepath.Join(pods.Dir, "../backup/pods"), os.DirFS(pods.Dir)))
	h.write(t, "/var/lib/cni/networks/backup.tar", "")
	storage := h.serve(t, "storage", `"subnet": "192.168.0.0/24"`)
	add(t, storage, "a", "net1")
	e.await(t, `nodekit_ip_addresses_used{family="ipv4",network="storage"} 1`, true)
	testbed.Check(t, os.RemoveAll(storage.Dir))
	e.await(t, `network="storage"`, false)
	e.await(t, `network="backup`, false)
	e.await(t, "nodekit_ip_healthy 1", true)

	if status := e.Stop(t, syscall.SIGTERM); status != 0 || e.Stderr(t) != "" {
		t.Errorf("the exit status is %d, after %q", status, e.Stderr(t))
	}
}

func readsTheNode(t *testing.T, binary string) {
	t.Helper()
	h := host(t.TempDir())
	h.write(t, "/opt/net.d/pods.conf", pluginConf("pods", "", `"subnet": "usePodCidr"`))
	user := cluster.User(t, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes", "pods"}, Verbs: []string{"list", "watch"}})
	e := startExporter(t, binary, h, "-conf-dir", "/opt/net.d", "-node", createNode(t, "10.7.0.0/25").Name, "-kubeconfig", testbed.Kubeconfig(t, user))
	e.await(t, `nodekit_ip_addresses_free{family="ipv4",network="pods"} 125`, true)
	e.await(t, `nodekit_ip_addresses_leaked{family="ipv4",network="pods"} 0`, true)
}

func survivesAStall(t *testing.T, binary string) {
	t.Helper()
	h := host(t.TempDir())
	pods := h.configure(t, `"subnet": "10.244.0.0/30"`)
	add(t, pods, "first", "eth0")
	e := startExporter(t, binary, h)
	e.await(t, "nodekit_ip_healthy 1", true)

	testbed.Check(t, syscall.Kill(e.PID(), syscall.SIGSTOP))
	testbed.Check(t, pods.Del(t.Context(), "first", "eth0"))
	time.Sleep(6 * time.Second)
	add(t, pods, "second", "eth0")
	testbed.Check(t, syscall.Kill(e.PID(), syscall.SIGCONT))
	e.await(t, `nodekit_ip_allocations_total{family="ipv4",network="pods"} 1`, true)
	e.await(t, `nodekit_ip_releases_total{family="ipv4",network="pods"} 1`, true)
	e.await(t, "nodekit_ip_reuse_interval_min_seconds", false)

	time.Sleep(2 * time.Second) // it has caught up after one
	testbed.Check(t, pods.Del(t.Context(), "second", "eth0"))
	add(t, pods, "third", "eth0")
	e.await(t, `nodekit_ip_reuse_interval_seconds_count{family="ipv4",network="pods"} 1`, true)
}

func refusesBadFlags(t *testing.T, binary string) {
	t.Helper()
	root := t.TempDir()
	for want, args := range map[string][]string{
		"not defined: -nonsense":    {"-nonsense"},
		"no such file or directory": {"-root", filepath.Join(root, "missing")},
		"it must be a folder":       {"-root", binary},
		"-kubeconfig needs -node":   {"-kubeconfig", "config"},
		"-kubeconfig: ":             {"-node", "a", "-kubeconfig", filepath.Join(root, "missing")},
		"-listen: ":                 {"-listen", "127.0.0.1"},
	} {
		e := testbed.Start(t, binary, append([]string{"-root", root, "-listen", "127.0.0.1:0"}, args...)...)
		status, stderr := e.Wait(t), e.Stderr(t)
		if status != 1 || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%q gave status %d and %q, want 1 and one line with %q", args, status, stderr, want)
		}
	}
}
