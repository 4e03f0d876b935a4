package ipmetrics

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

// A hostFixture is a node's file tree, and a Set once one is started. It is used inside synctest.
type hostFixture struct {
	*Set
	t    *testing.T
	root string
	logs testkit.Logs
	stop func() error
}

func newHost(t *testing.T) *hostFixture {
	t.Helper()
	return &hostFixture{t: t, root: t.TempDir()}
}

// write makes a file, named as on the node, with the bubble's time.
func (h *hostFixture) write(nodePath, text string) {
	h.t.Helper()
	path := filepath.Join(h.root, nodePath)
	testkit.Check(h.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600)))
	backdate(h.t, path, 0)
}

func (h *hostFixture) remove(nodePath string) {
	h.t.Helper()
	testkit.Check(h.t, os.RemoveAll(filepath.Join(h.root, nodePath)))
}

// configure writes a network that uses host-local, with these further fields of its ipam.
func (h *hostFixture) configure(file, name, ipam string) {
	h.t.Helper()
	h.write("/etc/cni/net.d/"+file, fmt.Sprintf(`{"cniVersion": "1.0.0", "name": %q, "type": "bridge", "ipam": {"type": "host-local", %s}}`, name, ipam))
}

// allocate does as host-local does in the default dataDir.
func (h *hostFixture) allocate(network, id, addr string) {
	h.t.Helper()
	h.write("/var/lib/cni/networks/"+network+"/"+addr, id+"\r\neth0")
	h.write("/var/lib/cni/networks/"+network+"/last_reserved_ip.0", addr)
}

func (h *hostFixture) start(opts Options) {
	h.t.Helper()
	opts.Poll = time.Second
	var err error
	h.Set, err = NewSet(Host{Root: h.root}, opts)
	testkit.Check(h.t, err)
	h.stop = testkit.Start(h.logs.Context(h.t.Context()), h.t, h.Run)
	synctest.Wait()
}

// after returns the figures once d has passed, and checks which networks there are.
func (h *hostFixture) after(d time.Duration, networks ...string) []Snapshot {
	h.t.Helper()
	synctest.Wait()
	synctest.Sleep(d)
	snapshots := h.Snapshots()
	if !slices.EqualFunc(snapshots, networks, func(s Snapshot, name string) bool { return s.Network == name }) {
		h.t.Fatalf("the figures are %+v, want those of %q", snapshots, networks)
	}
	return snapshots
}

func TestNewSetNamesTheBadArgument(t *testing.T) {
	_, err := NewSet(Host{}, Options{Ranges: subnets("10.0.0.0/24")})
	testkit.ErrorContains(t, err, "Options.Ranges")
	_, err = NewSet(Host{}, Options{RangeSets: [][]Range{subnets("10.0.0.0/24")}})
	testkit.ErrorContains(t, err, "Options.RangeSets")
	_, err = NewSet(Host{}, Options{DetectLeaks: true})
	testkit.ErrorContains(t, err, "Options.Client is nil")
	for _, root := range []string{"doc.go", filepath.Join(t.TempDir(), "missing")} {
		_, err = NewSet(Host{Root: root}, Options{})
		testkit.ErrorContains(t, err, "Host.Root", root)
		_, err = Discover(Host{Root: root})
		testkit.ErrorContains(t, err, "Host.Root", root)
	}
}

func TestASetFollowsTheConfigurationAsItComesChangesAndGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.start(Options{})
		h.after(0)
		testkit.Check(t, h.Err())

		h.configure("10-pods.conf", "pods", `"dataDir": "/run/ipam", "subnet": "10.0.0.0/24", "rangeStart": "10.0.0.10", "rangeEnd": "10.0.0.19"`)
		unused := h.after(time.Second, "pods")[0].IPv4
		wantKnown(t, "capacity", unused.Capacity, 10)
		wantUnknown(t, "free while the dataDir is not mounted", unused.Free)
		testkit.Check(t, os.MkdirAll(filepath.Join(h.root, "run/ipam"), 0o755))
		wantKnown(t, "free before the first pod", h.after(time.Second, "pods")[0].IPv4.Free, 10)
		h.write("/run/ipam/pods/10.0.0.10", "a")
		wantKnown(t, "free", h.after(time.Second, "pods")[0].IPv4.Free, 9)

		h.configure("10-pods.conf", "pods", `"dataDir": "/run/ipam", "subnet": "10.0.0.0/25"`)
		s := h.after(time.Second, "pods")[0]
		wantKnown(t, "free in a wider range", s.IPv4.Free, 124)
		equal(t, "allocations", s.IPv4.Allocations, 1)
		equal(t, "primary", s.Primary, true)

		h.configure("05-first.conf", "first", `"subnet": "10.1.0.0/24"`)
		both := h.after(time.Second, "first", "pods")
		equal(t, "primary", []bool{both[0].Primary, both[1].Primary}, []bool{true, false})
		wantLines(t, scrape(t, h.Netd()), "ipv4_assigned_count 254", "used_ipv4_addr_count 0")

		h.remove("/etc/cni/net.d")
		s = h.after(time.Second, "pods")[0]
		wantUnknown(t, "capacity with no configuration", s.IPv4.Capacity)
		equal(t, "IPv4", s.IPv4, Usage{Used: 1, Allocations: 1})
		equal(t, "netd with no primary network", scrape(t, h.Netd()), "")
		h.remove("/run/ipam/pods")
		h.after(time.Second)
		equal(t, "logs", h.logs.String(), "")
	})
}

func TestASetHasOneWatchOfEachKindForAllNetworks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, api := newHost(t), newAPI(newNode("10.0.0.0/24"))
		for _, name := range []string{"a", "b", "c", "d"} {
			h.configure(name+".conf", name, `"subnet": "usePodCidr"`)
		}
		h.start(api.options())
		for _, s := range h.after(0, "a", "b", "c", "d") {
			wantKnown(t, "capacity", s.IPv4.Capacity, 253)
		}
		var requests []string
		for _, action := range api.Actions() {
			requests = append(requests, action.GetVerb()+" "+action.GetResource().Resource)
		}
		equal(t, "requests", slices.Sorted(slices.Values(requests)), []string{"list nodes", "list pods", "watch nodes", "watch pods"})
	})
}

func TestStrayAndBrokenFilesHideNoNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.configure("10-pods.conf", "pods", `"subnet": "10.0.0.0/24"`)
		h.allocate("pods", "a", "10.0.0.2")
		h.start(newAPI(newNode("10.0.0.0/24"), newPod("a", corev1.PodRunning, "10.0.0.2")).options())
		h.write("/var/lib/cni/networks/backup.tar", "")
		h.write("/var/lib/cni/networks/backup/pods/10.0.0.2", "a")
		h.write("/var/lib/cni/networks/pods/old/10.0.0.3", "b")
		h.write("/etc/cni/net.d/10-pods.conf.bak", "{")
		h.allocate("pods.bak", "a", "10.0.0.2")
		copied := h.after(time.Second, "pods", "pods.bak")[1]
		equal(t, "a copy is primary", copied.Primary, false)
		equal(t, "its figures", copied.IPv4, Usage{Used: 1})
		testkit.Check(t, h.Err())

		h.write("/etc/cni/net.d/20-broken.conflist", "{\x1b[2J")
		wantKnown(t, "free", h.after(30*time.Second, "pods", "pods.bak")[0].IPv4.Free, 252)
		testkit.ErrorContains(t, h.Err(), "/etc/cni/net.d/20-broken.conflist")
		wantLines(t, scrape(t, h.Set), "nodekit_ip_healthy 0")
		equal(t, "lines logged", len(h.logs.Containing("20-broken.conflist")), 1)
		h.remove("/etc/cni/net.d/20-broken.conflist")
		h.after(time.Second, "pods", "pods.bak")
		equal(t, "recoveries logged", len(h.logs.Containing("can be read again")), 1)
		wantLines(t, scrape(t, h.Set), "nodekit_ip_healthy 1", `nodekit_ip_network_primary{network="pods"} 1`, `nodekit_ip_network_primary{network="pods.bak"} 0`)
	})
}

func TestTwoFoldersOfOneNameHaveTwoLabels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.configure("10-pods.conf", "pods", `"dataDir": "/run/ipam", "subnet": "10.0.0.0/24"`)
		h.allocate("pods", "a", "10.0.0.2")
		h.allocate("bad\xfd", "a", "10.0.0.2") // of these three, the last has no label left
		h.allocate("bad\xfe", "a", "10.0.0.2")
		h.allocate("bad\xff", "a", "10.0.0.2")
		h.start(Options{})
		h.after(0, "pods", "bad\ufffd", "/var/lib/cni/networks/bad\ufffd", "/var/lib/cni/networks/pods")
		wantLines(t, scrape(t, h.Set), `nodekit_ip_addresses_used{family="ipv4",network="/var/lib/cni/networks/pods"} 1`)
	})
}

func TestWithNoConfigurationThePodsShowWhichNetworkIsPrimary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.allocate("other", "a", "192.168.0.2")
		h.allocate("pods", "a", "10.0.0.2")
		h.allocate("pods", "gone", "10.0.0.3")
		h.start(newAPI(newNode("10.0.0.0/24"), newPod("a", corev1.PodRunning, "10.0.0.2")).options())
		s := h.after(leakTime, "other", "pods")
		equal(t, "primary", []bool{s[0].Primary, s[1].Primary}, []bool{false, true})
		wantUnknown(t, "the other's leaks", s[0].IPv4.Leaked)
		wantKnown(t, "leaks", s[1].IPv4.Leaked, 1)
		wantUnknown(t, "capacity", s[1].IPv4.Capacity)
		wantLines(t, scrape(t, h.Netd()), "used_ipv4_addr_count 2")
	})
}

func TestAFileOfEarlierRangesHidesNothing(t *testing.T) {
	for name, subnet := range map[string]string{"configured": "10.1.0.0/24", "the Node's": "usePodCidr"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, node := newHost(t), newNode("10.1.0.0/24")
				h.configure("10-pods.conf", "pods", `"subnet": "usePodCidr"`)
				h.allocate("pods", "old", "10.0.0.2")
				synctest.Sleep(time.Hour)
				if node.CreationTimestamp = metav1.Now(); subnet != "usePodCidr" {
					h.configure("10-pods.conf", "pods", `"subnet": "`+subnet+`"`)
				}
				h.start(newAPI(node).options())
				usage := h.after(time.Second, "pods")[0].IPv4
				wantKnown(t, "free before the first new pod", usage.Free, 253)
				equal(t, "outside", usage.Outside, 1)

				h.allocate("pods", "new", "10.0.0.3")
				wantUnknown(t, "free once the plugin allocates outside", h.after(time.Second, "pods")[0].IPv4.Free)
			})
		})
	}
}

func TestTheConfigurationsFamiliesCountAndNotTheNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.configure("10-pods.conf", "pods", `"ranges": [[{"subnet": "10.0.0.0/24"}], [{"subnet": "fd00::/120"}]]`)
		h.allocate("pods", "a", "10.0.0.2")
		h.allocate("pods", "a", "fd00::2")
		h.start(newAPI(newNode("10.0.0.0/24")).options())
		s := h.after(time.Minute, "pods")[0]
		wantKnown(t, "free IPv6", s.IPv6.Free, 253)
		equal(t, "outside, faults", []uint64{s.IPv6.Outside, faults(s)}, []uint64{0, 0})
	})
}

func TestASetsFreeIsUnknownIfTheFolderIsNotMounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.configure("10-pods.conf", "pods", `"dataDir": "/run/ipam", "subnet": "10.0.0.0/24"`)
		h.configure("20-unused.conf", "unused", `"subnet": "10.0.0.0/24"`)
		h.start(newAPI(newNode(), newPod("a", corev1.PodRunning, "10.0.0.2")).options())
		s := h.after(0, "pods", "unused")
		wantUnknown(t, "free", s[0].IPv4.Free)
		wantKnown(t, "free in a network that no pod uses", s[1].IPv4.Free, 253)
		testkit.ErrorContains(t, h.Err(), "/run/ipam/pods", "is missing")
	})
}

func TestOnTheNodeItselfAMissingDataDirIsThatOfANewNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.configure("10-pods.conf", "pods", fmt.Sprintf(`"dataDir": %q, "subnet": "10.0.0.0/24"`, filepath.Join(h.root, "ipam")))
		found, _ := survey(Host{ConfDir: filepath.Join(h.root, "etc/cni/net.d")}, false, nil) // the default dataDir may be unreadable
		if len(found.networks) == 0 || found.networks[0].unmounted {
			t.Errorf("got %+v, want a network that needs no mount", found)
		}
	})
}

func TestNoNetworkAtAllIsAnErrorOncePodsHaveAddresses(t *testing.T) {
	for name, c := range map[string]struct {
		pod        *corev1.Pod
		file, text string
		wantErr    bool
	}{
		"a new node":       {newPod("a", corev1.PodPending), "/other", "", false},
		"the wrong folder": {newPod("a", corev1.PodRunning, "10.0.0.2"), "/other", "", true},
		"another plugin":   {newPod("a", corev1.PodRunning, "10.0.0.2"), "/etc/cni/net.d/a.conf", `{"name": "a", "type": "cilium-cni"}`, false},
		"only a store":     {newPod("a", corev1.PodRunning, "10.0.0.2"), "/var/lib/cni/networks/a/last_reserved_ip.0", "10.0.0.2", false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHost(t)
				h.write(c.file, c.text)
				h.start(newAPI(newNode("10.0.0.0/24"), c.pod).options())
				if c.wantErr {
					testkit.ErrorContains(t, h.Err(), filepath.Join(h.root, "etc/cni/net.d"), "no CNI configuration")
					h.configure("10-pods.conf", "pods", `"subnet": "10.0.0.0/24"`)
					h.allocate("pods", "a", "10.0.0.2")
					h.after(time.Second, "pods")
				}
				testkit.Check(t, h.Err())
			})
		})
	}
}

// attached returns a running pod with an address on each of these secondary networks.
func attached(name, ip string, networksAndIPs ...string) *corev1.Pod {
	pod := newPod(name, corev1.PodRunning, ip)
	status := fmt.Sprintf(`[{"name": "pods", "interface": "eth0", "ips": [%q], "default": true}`, ip)
	for pair := range slices.Chunk(networksAndIPs, 2) {
		status += fmt.Sprintf(`, {"name": "default/%s", "interface": "net1", "ips": [%q]}`, pair[0], pair[1])
	}
	pod.Annotations = map[string]string{networkStatusAnnotation: status + "]"}
	return pod
}

func TestASecondaryNetworkHasLeakFiguresFromMultusAnnotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.configure("10-pods.conf", "pods", `"subnet": "10.0.0.0/24"`)
		h.allocate("pods", "a", "10.0.0.2")
		for _, network := range []string{"blue", "red"} { // with the same subnet
			h.allocate(network, "x", "192.168.0.2")
			h.allocate(network, "y", "192.168.0.3")
		}
		h.allocate("renamed", "a", "172.16.0.2")
		h.allocate("renamed", "gone", "172.16.0.3")
		h.allocate("unrelated", "x", "172.17.0.2")
		api := newAPI(newNode(), attached("a", "10.0.0.2", "blue", "192.168.0.2", "red", "192.168.0.3", "storage", "172.16.0.2"))
		h.start(api.options())
		networks := []string{"pods", "blue", "red", "renamed", "unrelated"}
		s := h.after(leakTime, networks...)
		for i, want := range [][]string{nil, {"192.168.0.3"}, {"192.168.0.2"}, {"172.16.0.3"}} {
			equal(t, networks[i]+"'s suspects", suspectAddrs(s[i]), want)
			wantKnown(t, networks[i]+"'s leaks", s[i].IPv4.Leaked, uint64(len(want)))
			wantKnown(t, networks[i]+"'s unrecorded", s[i].IPv4.Unrecorded, 0)
		}
		wantUnknown(t, "leaks of a network that no pod names", s[4].IPv4.Leaked)

		testkit.Check(t, api.Tracker().Add(attached("b", "10.0.0.3", "blue", "192.168.0.2", "red", "192.168.0.2", "pods", "10.0.0.2")))
		s = h.after(0, networks...)
		wantKnown(t, "duplicates that an annotation claims on the primary network", s[0].IPv4.Duplicates, 0)
		wantKnown(t, "blue's duplicates", s[1].IPv4.Duplicates, 1)
		wantKnown(t, "red's duplicates", s[2].IPv4.Duplicates, 0)
	})
}

func TestASecondaryNetworkThatLeaksHaveFilledShowsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		waiting := func(name string) *corev1.Pod {
			pod := newPod(name, corev1.PodPending)
			pod.CreationTimestamp, pod.Annotations = metav1.Now(), map[string]string{networksAnnotation: "infra/storage@net1"}
			return pod
		}
		h.allocate("storage", "gone", "192.168.0.2")
		synctest.Sleep(time.Hour)
		api := newAPI(newNode(), waiting("a"))
		h.start(api.options())
		wantKnown(t, "leaks", h.after(leakTime, "storage")[0].IPv4.Leaked, 1)

		h.allocate("storage", "a", "192.168.0.3")
		s := h.after(leakTime+time.Second, "storage")[0]
		equal(t, "suspects", len(s.Suspects), 2)
		wantKnown(t, "leaks, when the pod may hold the new file", s.IPv4.Leaked, 1)
	})
}

func TestASetWatchesOnlySomeFoldersAndPollsTheOthers(t *testing.T) {
	h := newHost(t)
	for i := range maxWatches + 2 {
		h.allocate(fmt.Sprint("network-", i), "a", "10.0.0.2")
	}
	fake := clocktest.NewFake(epoch)
	set, err := NewSet(Host{Root: h.root}, Options{Clock: fake})
	testkit.Check(t, err)
	testkit.Start(t.Context(), t, set.Run)
	eventually(t, set.HasSynced, func() { t.Fatal(set.Err()) })
	polled := slices.DeleteFunc(set.Snapshots(), func(s Snapshot) bool { return s.Watching })
	equal(t, "polled networks", len(polled), 2)

	h.configure("10-pods.conf", "pods", `"subnet": "10.0.0.0/24"`)
	h.configure("20-late.conf", "late", `"subnet": "10.1.0.0/24"`)
	var s []Snapshot
	eventually(t, func() bool {
		fake.Step(time.Second)
		s = set.Snapshots()
		return s[1].Network == "late" && s[0].Synced && s[1].Synced
	}, func() { t.Fatalf("the figures are %+v", s) })
	equal(t, "the primary network and another new one are watched", []bool{s[0].Watching, s[1].Watching}, []bool{true, false})
}

func TestASetFollowsEachChangeOfADefinitionByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		configure := func(file, name, ipam string) { // all at one time, as in an image
			h.configure(file, name, ipam)
			backdate(t, filepath.Join(h.root, "etc/cni/net.d", file), time.Since(epoch))
		}
		configure("1.conf", "other", `"subnet": "10.1.0.0/24"`)
		configure("2.conf", "pods", `"subnet": "10.0.0.0/24"`)
		h.allocate("pods", "a", "10.0.0.2")
		h.start(Options{DualStack: true})
		equal(t, "owners without IPv6 on a secondary network", h.after(settleTime, "other", "pods")[1].IPv6.OwnersWithout, 0)

		configure("2.conf", "pods", `"subnet": "10.0.0.0/25"`)
		wantKnown(t, "free in new ranges", h.after(time.Second, "other", "pods")[1].IPv4.Free, 124)

		h.remove("/etc/cni/net.d/1.conf")
		configure("3.conf", "other", `"subnet": "10.1.0.0/24"`)
		equal(t, "owners without IPv6 on the primary one", h.after(settleTime+time.Second, "pods", "other")[0].IPv6.OwnersWithout, 1)

		h.allocate("pods", "b", "10.9.0.2")
		wantUnknown(t, "free after an allocation outside", h.after(time.Second, "pods", "other")[0].IPv4.Free)
		h.configure("2.conf", "pods", `"subnet": "10.0.0.0/25"`)
		wantKnown(t, "free once the file is newer than that", h.after(time.Second, "pods", "other")[0].IPv4.Free, 124)

		configure("0.conf", "pods", `"dataDir": "/run/ipam", "subnet": "10.2.0.0/24"`)
		h.after(time.Second, "pods", "/var/lib/cni/networks/pods", "other")
	})
}

func TestASetKeepsAFolderThatEmptiesAndLeavesOneThatGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.configure("10-pods.conf", "pods", `"dataDir": "/run/ipam", "subnet": "10.0.0.0/24"`)
		h.write("/run/ipam/storage/10.0.0.2", "a")
		h.start(Options{})
		h.after(0, "pods", "storage")
		h.remove("/run/ipam/storage/10.0.0.2")
		equal(t, "releases", h.after(time.Second, "pods", "storage")[1].IPv4.Releases, 1)

		h.remove("/run/ipam/storage")
		h.after(time.Second, "pods")
		h.write("/run/ipam/storage", "a follower would fail to read this")
		h.after(2*time.Second, "pods")
		equal(t, "logs", h.logs.String(), "")
	})
}

func TestASetReadsTheConfigurationEveryTwoSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		set, err := NewSet(Host{Root: h.root}, Options{})
		testkit.Check(t, err)
		testkit.Start(h.logs.Context(t.Context()), t, set.Run)
		synctest.Wait()
		h.write("/etc/cni/net.d/broken.conf", "{")
		synctest.Sleep(2*time.Second - time.Millisecond)
		testkit.Check(t, set.Err())
		synctest.Sleep(time.Millisecond)
		testkit.ErrorContains(t, set.Err(), "broken.conf")
	})
}

func TestASetsRunWaitsForEachNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.allocate("pods", "a", "10.0.0.2")
		set, err := NewSet(Host{Root: h.root}, Options{})
		testkit.Check(t, err)
		set.monitor.newWatcher = func() (*fsnotify.Watcher, error) {
			time.Sleep(time.Minute)
			return nil, errors.ErrUnsupported
		}
		stop := testkit.Start(h.logs.Context(t.Context()), t, set.Run)
		synctest.Wait()
		testkit.Check(t, stop())
		equal(t, "the time to stop", time.Since(epoch), time.Minute)
	})
}

func TestASetFollowsABoundedNumberOfNetworks(t *testing.T) {
	h := newHost(t)
	for i := range maxNetworks + 1 {
		h.write(fmt.Sprintf("/var/lib/cni/networks/%d/10.0.0.2", i), "a")
	}
	found, err := survey(Host{Root: h.root, ConfDir: "/none"}, false, nil)
	equal(t, "networks", len(found.networks), maxNetworks)
	testkit.ErrorContains(t, err, "more than 256 networks")
}

func TestAnUnreadableDataDirIsNamedOnce(t *testing.T) {
	h := newHost(t)
	h.configure("1.conf", "a", `"dataDir": "/run/ipam"`)
	h.configure("2.conf", "b", `"dataDir": "/var/lib/cni/networks"`)
	h.write("/var/lib/cni/networks", "")
	_, err := survey(Host{Root: h.root, ConfDir: "/etc/cni/net.d"}, false, nil)
	equal(t, "mentions", strings.Count(fmt.Sprint(err), "/var/lib/cni/networks: not a directory"), 1)
}

func TestDiscoverGivesNetworksThatNewTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.configure("10-pods.conf", "pods", `"ranges": [[{"subnet": "usePodCidr"}], [{"subnet": "fd00::/120"}]]`)
		h.write("/etc/cni/net.d/15-broken.json", "[]")
		h.configure("20-small.json", "small", `"dataDir": "/var/run/ipam", "subnet": "10.0.0.0/24", "rangeEnd": "10.0.0.9"`)
		testkit.Check(t, errors.Join(os.Mkdir(filepath.Join(h.root, "var"), 0o755), os.Symlink("/run", filepath.Join(h.root, "var/run"))))
		networks, err := Discover(Host{Root: h.root})
		testkit.ErrorContains(t, err, "15-broken.json")
		equal(t, "networks", networks, []Network{
			{Name: "pods", Dir: filepath.Join(h.root, "var/lib/cni/networks/pods"), RangeSets: [][]Range{subnets("fd00::/120")}, FromNode: true, Primary: true},
			{Name: "small", Dir: filepath.Join(h.root, "run/ipam/small"), RangeSets: [][]Range{{partOf24("", "10.0.0.9", "")}}},
		})

		f := &fixture{t: t, dir: networks[1].Dir}
		f.poll(Options{RangeSets: networks[1].RangeSets})
		wantKnown(t, "capacity", f.Snapshot().IPv4.Capacity, 8)
	})
}
