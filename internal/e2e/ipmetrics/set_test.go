package ipmetrics_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/ipmetrics"
)

// A host is a node's file tree.
type host string

func (h host) write(t *testing.T, nodePath, text string) {
	t.Helper()
	path := filepath.Join(string(h), nodePath)
	testbed.Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600)))
}

func pluginConf(name, dataDir, ranges string) string {
	return fmt.Sprintf(`{"cniVersion": "1.0.0", "name": %q, "type": "ptp", "ipam": {"type": "host-local", "dataDir": %q, %s}}`, name, dataDir, ranges)
}

// serve returns the real plugin with these ranges, in the host's default dataDir.
func (h host) serve(t *testing.T, name, ranges string) *testbed.Network {
	t.Helper()
	dataDir := filepath.Join(string(h), "var/lib/cni/networks")
	return testbed.NetworkFrom(t, filepath.Join(dataDir, name), []byte(pluginConf(name, dataDir, ranges)))
}

// configure is serve for the network "pods", which is also in the host's configuration.
func (h host) configure(t *testing.T, ranges string) *testbed.Network {
	t.Helper()
	h.write(t, "/etc/cni/net.d/pods.conf", pluginConf("pods", "", ranges))
	return h.serve(t, "pods", ranges)
}

func (h host) start(t *testing.T, opts ipmetrics.Options) *ipmetrics.Set {
	t.Helper()
	set, err := ipmetrics.NewSet(ipmetrics.Host{Root: string(h)}, opts)
	testbed.Check(t, err)
	testbed.Go(t, set.Run)
	testbed.Eventually(t, set.Err)
	return set
}

// nth is one of a Set's networks.
type nth struct {
	set   *ipmetrics.Set
	index int
}

func (n nth) Snapshot() ipmetrics.Snapshot { return n.set.Snapshots()[n.index] }

// exhaust checks at each step that free is what the plugin goes on to give.
func exhaust(t *testing.T, network *testbed.Network, figures snapshotter, want uint64) {
	t.Helper()
	for pods, used := uint64(0), uint64(0); ; pods++ {
		await(t, figures, func(s ipmetrics.Snapshot) bool {
			return s.IPv4.Used+s.IPv6.Used == used && (is(s.IPv4.Free, want-pods) && is(s.IPv4.Capacity, want) || is(s.IPv6.Free, want-pods) && is(s.IPv6.Capacity, want))
		})
		addrs, err := network.Add(t.Context(), fmt.Sprint("pod-", pods), "eth0")
		if pods == want {
			if err == nil || !strings.Contains(err.Error(), "no IP addresses available") {
				t.Fatalf("with nothing free, the plugin gave %v and %v", addrs, err)
			}
			return
		}
		testbed.Check(t, err)
		used += uint64(len(addrs))
	}
}

func TestTheConfigurationsCapacityIsWhatThePluginGives(t *testing.T) {
	for name, test := range map[string]struct {
		ranges string
		pods   uint64
	}{
		"the old form":            {`"subnet": "10.7.0.0/24", "rangeStart": "10.7.0.100", "rangeEnd": "10.7.0.109"`, 10},
		"a gateway in a range":    {`"subnet": "10.7.0.0/29", "gateway": "10.7.0.6"`, 5},
		"two ranges in a set":     {`"ranges": [[{"subnet": "10.7.0.0/29"}, {"subnet": "10.8.0.0/16", "rangeStart": "10.8.0.254", "rangeEnd": "10.8.1.1"}]]`, 9},
		"a smaller second set":    {`"ranges": [[{"subnet": "10.7.0.0/28"}], [{"subnet": "10.8.0.0/29"}]]`, 5},
		"both forms":              {`"subnet": "10.7.0.0/30", "ranges": [[{"subnet": "10.8.0.0/28"}]]`, 1},
		"IPv6 runs out first":     {`"ranges": [[{"subnet": "10.7.0.0/24"}], [{"subnet": "FD00:0:0::/125"}]]`, 6},
		"another range's gateway": {`"ranges": [[{"subnet": "10.7.0.0/28", "rangeEnd": "10.7.0.3", "gateway": "10.7.0.9"}, {"subnet": "10.7.0.0/28", "rangeStart": "10.7.0.8"}]]`, 10},
	} {
		t.Run(name, func(t *testing.T) {
			h, clock := host(t.TempDir()), clocktest.NewFake(time.Now())
			network := h.configure(t, test.ranges)
			h.write(t, "/var/lib/cni/networks/.keep", "") // the dataDir is mounted
			figures := nth{h.start(t, ipmetrics.Options{Clock: clock}), 0}
			exhaust(t, network, figures, test.pods)
			await(t, figures, func(s ipmetrics.Snapshot) bool {
				clock.Step(time.Minute)
				return faults(s) == 0 && s.Rescans["periodic"] > 0
			})
		})
	}
}

func TestRangesFromFlannelAndFromTheNodeAreWhatThePluginGives(t *testing.T) {
	for name, conf := range map[string]string{
		"flannel": `{"name": "pods", "type": "flannel"}`,
		"Calico":  `{"name": "pods", "type": "calico", "ipam": {"type": "host-local", "subnet": "usePodCidr"}}`,
		"Antrea":  `{"name": "pods", "type": "antrea", "ipam": {"type": "host-local"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			h := host(t.TempDir())
			h.write(t, "/etc/cni/net.d/pods.conf", conf)
			h.write(t, "/run/flannel/subnet.env", "FLANNEL_SUBNET=10.7.0.9/29\n")
			set := h.start(t, ipmetrics.Options{Client: clientFor(t, "nodes", "pods"), NodeName: createNode(t, "10.7.0.8/29").Name, DetectLeaks: true})
			exhaust(t, h.serve(t, "pods", `"subnet": "10.7.0.8/29"`), nth{set, 0}, 5)
		})
	}
}

func TestAFileOfAnOldCIDRHidesNothing(t *testing.T) {
	h := host(t.TempDir())
	old, current := h.serve(t, "pods", `"subnet": "10.6.0.0/24"`), h.serve(t, "pods", `"subnet": "10.7.0.0/24"`)
	add(t, old, "old", "eth0")
	add(t, current, "new", "eth0")
	collector := start(t, current, ipmetrics.Options{Client: clientFor(t, "nodes"), NodeName: createNode(t, "10.7.0.0/24").Name})
	await(t, collector, func(s ipmetrics.Snapshot) bool { return s.IPv4.Outside == 1 && is(s.IPv4.Free, 252) })
	add(t, old, "stray", "eth0")
	await(t, collector, func(s ipmetrics.Snapshot) bool { _, known := s.IPv4.Free(); return s.IPv4.Outside == 2 && !known })
}

func TestALostFolderMakesFreeUnknownAndThenDuplicates(t *testing.T) {
	h, node := host(t.TempDir()), createNode(t).Name
	network := h.configure(t, `"subnet": "10.7.0.0/24"`)
	set := h.start(t, ipmetrics.Options{Client: clientFor(t, "nodes", "pods"), NodeName: node, DetectLeaks: true})
	startPods := func(generation string) {
		for i := range 3 {
			runPod(t, node, corev1.PodRunning, add(t, network, fmt.Sprint(generation, i), "eth0"))
		}
	}
	startPods("old-")
	await(t, nth{set, 0}, func(s ipmetrics.Snapshot) bool { return is(s.IPv4.Free, 250) && is(s.IPv4.Duplicates, 0) })
	testbed.Check(t, os.RemoveAll(network.Dir))
	await(t, nth{set, 0}, func(s ipmetrics.Snapshot) bool { _, known := s.IPv4.Free(); return !known && set.Err() != nil })
	startPods("new-")
	await(t, nth{set, 0}, func(s ipmetrics.Snapshot) bool { return is(s.IPv4.Duplicates, 3) && set.Err() == nil })
}

func TestASecondaryNetworksLeakIsFoundFromTheAnnotation(t *testing.T) {
	h, node, clock := host(t.TempDir()), createNode(t).Name, clocktest.NewFake(time.Now())
	primary, storage := h.configure(t, `"subnet": "10.7.0.0/24"`), h.serve(t, "storage", `"subnet": "192.168.0.0/29"`)
	held, leaked := add(t, storage, "a", "net1"), add(t, storage, "gone", "net1")
	pod := runPod(t, node, corev1.PodRunning, add(t, primary, "a", "eth0"))
	pod.Annotations = map[string]string{"k8s.v1.cni.cncf.io/network-status": fmt.Sprintf(`[{"name": "infra/storage", "interface": "net1", "ips": ["%v"]}]`, held[0])}
	_, err := cluster.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	testbed.Check(t, err)

	set := h.start(t, ipmetrics.Options{Clock: clock, Client: clientFor(t, "nodes", "pods"), NodeName: node, DetectLeaks: true})
	clock.Step(5 * time.Minute)
	await(t, nth{set, 1}, func(s ipmetrics.Snapshot) bool {
		return !s.Primary && is(s.IPv4.Leaked, 1) && s.Suspects[0].Addr == leaked[0]
	})
	await(t, nth{set, 0}, func(s ipmetrics.Snapshot) bool { return s.Primary && is(s.IPv4.Leaked, 0) })
}
