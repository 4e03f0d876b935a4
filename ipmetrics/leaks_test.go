package ipmetrics

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func suspectAddrs(s Snapshot) (addrs []string) {
	for _, suspect := range s.Suspects {
		addrs = append(addrs, suspect.Addr.String())
	}
	return addrs
}

func readRealNode[T any](t *testing.T, name string) (value T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "real-node", name))
	must(t, err)
	must(t, json.Unmarshal(data, &value))
	return value
}

func TestARealNodeHasNoLeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for name, text := range readRealNode[map[string]string](t, "store.json") {
			f.write(name, text)
		}
		f.poll(newCluster(readRealNode[*corev1.Node](t, "node.json"), readRealNode[*corev1.PodList](t, "pods.json")).options())
		s := f.after(2 * leakTime)
		want := Usage{Used: 2, unclaimed: knownFigure(0), leaked: knownFigure(0), unrecorded: knownFigure(0)}
		equal(t, "IPv4", s.IPv4, want)
		equal(t, "IPv6", s.IPv6, want)
		equal(t, "dual-stack owners", s.DualStackOwners, 2)

		f.allocate("finished", "10.244.0.21", "fd00:10:244::15") // which the Succeeded pod lists
		equal(t, "suspects", suspectAddrs(f.after(leakTime+time.Second)), []string{"10.244.0.21", "fd00:10:244::15"})
		f.wantLogs()
	})
}

func TestAnAddressLeaksFiveMinutesAfterItsLastClaim(t *testing.T) {
	hostNetwork, elsewhere := newPod("a", corev1.PodRunning, "10.0.0.2"), newPod("a", corev1.PodRunning, "10.0.0.2")
	hostNetwork.Spec.HostNetwork, elsewhere.Spec.NodeName = true, "node-b"
	for name, last := range map[string]*corev1.Pod{
		"deleted":      nil,
		"Succeeded":    newPod("a", corev1.PodSucceeded, "10.0.0.2"),
		"Failed":       newPod("a", corev1.PodFailed, "10.0.0.2"),
		"host network": hostNetwork,
		"another node": elsewhere,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				api := newCluster(newNode(), newPod("a", corev1.PodRunning, "10.0.0.2"))
				f.allocate("sandbox", "10.0.0.2")
				f.poll(api.options())
				wantKnown(t, "leaks while the pod lives", f.after(leakTime).IPv4.Leaked, 0)
				if last == nil {
					api.deletePod(t, "a")
				} else {
					api.updatePod(t, last)
				}
				ended := time.Now()
				wantKnown(t, "leaks a second early", f.after(leakTime-time.Second).IPv4.Leaked, 0)
				s := f.after(time.Second)
				wantKnown(t, "leaks", s.IPv4.Leaked, 1)
				equal(t, "suspects", s.Suspects, []Suspect{{netip.MustParseAddr("10.0.0.2"), Owner{"sandbox", "eth0"}, ended}})
				f.remove("10.0.0.2")
				wantKnown(t, "leaks after the release", f.after(time.Second).IPv4.Leaked, 0)
			})
		})
	}
}

func TestPodsThatMayHoldAnUnclaimedAddressAreTakenOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		api := newCluster(newNode("10.0.0.0/24"),
			newPod("starting", corev1.PodPending),
			newPod("stale", corev1.PodRunning, "10.0.0.99"),
			newPod("never-started", corev1.PodFailed))
		f.allocate("starting", "10.0.0.2")
		f.allocate("stale", "10.0.0.3")
		f.write("10.0.0.10", "")
		f.poll(api.options())
		s := f.after(leakTime)
		equal(t, "suspects", suspectAddrs(s), []string{"10.0.0.2", "10.0.0.3", "10.0.0.10"})
		wantKnown(t, "leaks", s.IPv4.Leaked, 1)
		wantKnown(t, "IPv6 leaks", s.IPv6.Leaked, 0)

		api.updatePod(t, newPod("starting", corev1.PodRunning, "10.0.0.2"))
		api.updatePod(t, newPod("stale", corev1.PodRunning, "10.0.0.3"))
		s = f.after(0)
		equal(t, "suspects", suspectAddrs(s), []string{"10.0.0.10"})
		wantKnown(t, "leaks", s.IPv4.Leaked, 1)
	})
}

func TestAClaimCoversAllThatItsSandboxHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		api := newCluster(newNode(), newPod("a", corev1.PodRunning, "10.0.0.2"))
		f.allocate("sandbox", "10.0.0.2", "fd00::2")
		f.write("10.0.0.3", "sandbox\r\nnet1")
		f.poll(api.options())
		equal(t, "suspects", suspectAddrs(f.after(leakTime)), nil)
		api.deletePod(t, "a")
		equal(t, "suspects a second early", suspectAddrs(f.after(leakTime-time.Second)), nil)
		equal(t, "suspects", suspectAddrs(f.after(time.Second)), []string{"10.0.0.2", "10.0.0.3", "fd00::2"})
	})
}

func TestAnAddressThatTwoPodsListStaysClaimedUntilBothEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		api := newCluster(newNode(), newPod("old", corev1.PodRunning, "10.0.0.2"), newPod("new", corev1.PodRunning, "10.0.0.2"))
		f.allocate("new", "10.0.0.2")
		f.poll(api.options())
		api.deletePod(t, "old")
		wantKnown(t, "leaks", f.after(leakTime).IPv4.Leaked, 0)
	})
}

func TestALivePodsAddressWithNoFileIsUnrecordedAfterFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		pod := newPod("a", corev1.PodRunning, "10.0.0.2", "fd00::2")
		api := newCluster(newNode(), pod)
		f.allocate("a", "10.0.0.2", "fd00::2")
		f.poll(api.options())
		f.after(leakTime)
		f.remove("fd00::2")
		wantKnown(t, "a second early", f.after(leakTime).IPv6.Unrecorded, 0)
		api.updatePod(t, pod) // an update does not start the time again
		s := f.after(time.Second)
		wantKnown(t, "IPv6", s.IPv6.Unrecorded, 1)
		wantKnown(t, "IPv4", s.IPv4.Unrecorded, 0)
	})
}

func TestLeaksAreKnownOnlyOnThePodsOwnNetwork(t *testing.T) {
	running := newPod("a", corev1.PodRunning, "10.0.0.2")
	for name, test := range map[string]struct {
		files  map[string]string
		api    cluster
		ranges []Range
		known  bool
	}{
		"secondary":             {files: map[string]string{"192.168.0.2": "a"}, api: newCluster(newNode("10.0.0.0/24"), running)},
		"secondary with ranges": {files: map[string]string{"192.168.0.2": "a"}, api: newCluster(running), ranges: subnets("192.168.0.0/24")},
		"secondary and empty":   {files: map[string]string{"last_reserved_ip.0": "192.168.0.2"}, api: newCluster(newNode("10.0.0.0/24"), running)},
		"never used":            {api: newCluster(newNode("10.0.0.0/24"), running)},

		"in a live pod's status":     {known: true, files: map[string]string{"10.0.0.2": "a"}, api: newCluster(running)},
		"in a finished pod's status": {known: true, files: map[string]string{"10.0.0.2": "a"}, api: newCluster(newPod("a", corev1.PodFailed, "10.0.0.2"))},
		"in the Node's CIDR":         {known: true, files: map[string]string{"10.0.0.9": "a"}, api: newCluster(newNode("10.0.0.0/24"))},
		"empty, with a marker":       {known: true, files: map[string]string{"last_reserved_ip.0": "10.0.0.9"}, api: newCluster(newNode("10.0.0.0/24"))},
		"wiped, with ranges":         {known: true, api: newCluster(running), ranges: subnets("10.0.0.0/24")},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				for name, text := range test.files {
					f.write(name, text)
				}
				opts := test.api.options()
				opts.Ranges, opts.Poll = test.ranges, time.Minute
				f.poll(opts)
				s := f.after(leakTime)
				equal(t, "known", []bool{s.IPv4.leaked.known, s.IPv4.unrecorded.known}, []bool{test.known, test.known})
				equal(t, "suspects while unknown", !test.known && len(s.Suspects) > 0, false)
			})
		})
	}
}

func TestLeaksAreAbsentUnlessAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2")
		opts := newCluster(newNode("10.0.0.0/24")).options()
		opts.DetectLeaks = false
		f.poll(opts)
		wantUnknown(t, "leaks", f.after(leakTime).IPv4.Leaked)
	})
}
