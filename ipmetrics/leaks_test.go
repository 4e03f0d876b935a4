package ipmetrics

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/testkit"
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
	testkit.Check(t, err)
	testkit.Check(t, json.Unmarshal(data, &value))
	return value
}

func TestARealNodeHasNoLeak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for name, text := range readRealNode[map[string]string](t, "store.json") {
			f.write(name, text)
		}
		f.poll(newAPI(readRealNode[*corev1.Node](t, "node.json"), readRealNode[*corev1.PodList](t, "pods.json")).options())
		s := f.after(2 * leakTime)
		want := Usage{Used: 2, duplicates: known(0), leaked: known(0), unrecorded: known(0)}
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
				api := newAPI(newNode(), newPod("a", corev1.PodRunning, "10.0.0.2"))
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
		api := newAPI(newNode("10.0.0.0/24"),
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
		api := newAPI(newNode(), newPod("a", corev1.PodRunning, "10.0.0.2"))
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
		api := newAPI(newNode(), newPod("old", corev1.PodRunning, "10.0.0.2"), newPod("new", corev1.PodRunning, "10.0.0.2"))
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
		api := newAPI(newNode(), pod)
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
		api    fakeAPI
		ranges []Range
		known  bool
	}{
		"secondary":             {files: map[string]string{"192.168.0.2": "a"}, api: newAPI(newNode("10.0.0.0/24"), running)},
		"secondary with ranges": {files: map[string]string{"192.168.0.2": "a"}, api: newAPI(running), ranges: subnets("192.168.0.0/24")},
		"secondary and empty":   {files: map[string]string{"last_reserved_ip.0": "192.168.0.2"}, api: newAPI(newNode("10.0.0.0/24"), running)},
		"never used":            {api: newAPI(newNode("10.0.0.0/24"), running)},

		"in a live pod's status":     {known: true, files: map[string]string{"10.0.0.2": "a"}, api: newAPI(running)},
		"in a finished pod's status": {known: true, files: map[string]string{"10.0.0.2": "a"}, api: newAPI(newPod("a", corev1.PodFailed, "10.0.0.2"))},
		"in the Node's CIDR":         {known: true, files: map[string]string{"10.0.0.9": "a"}, api: newAPI(newNode("10.0.0.0/24"))},
		"empty, with a marker":       {known: true, files: map[string]string{"last_reserved_ip.0": "10.0.0.9"}, api: newAPI(newNode("10.0.0.0/24"))},
		"wiped, with ranges":         {known: true, api: newAPI(running), ranges: subnets("10.0.0.0/24")},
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
		opts := newAPI(newNode("10.0.0.0/24")).options()
		opts.DetectLeaks = false
		f.poll(opts)
		wantUnknown(t, "leaks", f.after(leakTime).IPv4.Leaked)
	})
}

func TestAPodCannotOwnAFileThatIsOlderThanItself(t *testing.T) {
	for name, startsFirst := range map[string]bool{"the leaks are seen as they happen": true, "the process starts after the pods": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, api := newFixture(t), newAPI(newNode("10.0.0.0/29"))
				opts := api.options()
				if opts.Poll = time.Minute; startsFirst {
					f.poll(opts)
				}
				for host := 2; host <= 6; host++ {
					f.allocate(fmt.Sprint("gone-", host), fmt.Sprint("10.0.0.", host))
					backdate(t, f.path(fmt.Sprint("10.0.0.", host)), 0)
				}
				synctest.Sleep(time.Hour)
				pending := newPod("", corev1.PodPending)
				pending.CreationTimestamp = metav1.Now()
				for i := range 5 {
					pending.Name = fmt.Sprint("pending-", i)
					testkit.Check(t, api.Tracker().Add(pending))
				}
				if synctest.Sleep(time.Hour); !startsFirst {
					f.poll(opts)
				}
				usage := f.after(leakTime).IPv4
				wantKnown(t, "free", usage.Free, 0)
				wantKnown(t, "leaks", usage.Leaked, 5)

				pending.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
				api.updatePod(t, pending)
				wantKnown(t, "leaks beside a static pod, whose age is unknown", f.after(0).IPv4.Leaked, 4)
			})
		})
	}
}

func TestEachPodExcusesOneFileThatIsNotOlder(t *testing.T) {
	at := func(minutes ...int) (times []time.Time) {
		for _, m := range minutes {
			times = append(times, epoch.Add(time.Duration(m)*time.Minute))
		}
		return times
	}
	equal(t, "the older pod takes the older file", mostExcused(at(30, 10), at(20, 5)), 2)
	equal(t, "one file for two pods", mostExcused(at(10, 30), at(20, 20)), 1)
	equal(t, "within the clocks' skew", mostExcused(at(10), at(11)), 1)
	equal(t, "past it", mostExcused(at(10), at(12)), 0)
}

func TestPodsThatShareAddressesAfterALostStoreAreDuplicates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, api := newFixture(t), newAPI(newNode("10.0.0.0/24"), newPod("finished", corev1.PodSucceeded, "10.0.0.2"))
		f.poll(api.options())
		for _, generation := range []string{"old", "new"} {
			testkit.Check(t, errors.Join(os.RemoveAll(f.dir), os.Mkdir(f.dir, 0o755)))
			equal(t, "duplicates", f.after(time.Second).IPv4.duplicates.n, 0)
			for _, addr := range []string{"10.0.0.2", "10.0.0.3", "10.0.0.4"} {
				f.allocate(generation+addr, addr)
				testkit.Check(t, api.Tracker().Add(newPod(generation+addr, corev1.PodRunning, addr)))
			}
			f.after(time.Second)
		}
		wantKnown(t, "duplicates", f.Snapshot().IPv4.Duplicates, 3)
		wantLines(t, scrape(t, f.Collector), `nodekit_ip_addresses_duplicate{family="ipv4",network="pods"} 3`)
		api.deletePod(t, "old10.0.0.2")
		wantKnown(t, "duplicates", f.after(0).IPv4.Duplicates, 2)
	})
}

func TestASandboxThatGainsAnAddressHasFiveMinutesAgain(t *testing.T) {
	c := newCore(t, Options{})
	c.allocate("a", netip.MustParseAddr("10.0.0.2"))
	equal(t, "suspects", len(c.after(leakTime).Suspects), 1)
	c.allocate("a", netip.MustParseAddr("fd00::2"))
	equal(t, "suspects a second early", len(c.after(leakTime-time.Second).Suspects), 0)
	equal(t, "suspects", len(c.after(time.Second).Suspects), 2)
}

func TestAPodExcusesALeakOnlyOnANetworkWhoseAddressItAwaits(t *testing.T) {
	for name, test := range map[string]struct {
		pod                *pod
		primary, secondary uint64
	}{
		"the primary one": {&pod{live: true, awaitsPrimary: true}, 0, 1},
		"a secondary one": {&pod{live: true, awaitsSecondary: true}, 1, 0},
	} {
		for role, want := range map[role]uint64{rolePrimary: test.primary, roleSecondary: test.secondary} {
			c := newCoreOf(definition{Name: "blue", role: role})
			c.replacePod(nil, &pod{requested: []string{"blue"}})
			c.allocate("a", netip.MustParseAddr("10.0.0.2"))
			wantKnown(t, "leaks", c.after(leakTime).IPv4.Leaked, 1)
			c.replacePod(nil, test.pod)
			wantKnown(t, fmt.Sprint("leaks in role ", role, " beside a pod that awaits ", name), c.snapshot().IPv4.Leaked, want)
		}
	}
}

func TestANetworkThatProvesPrimaryIsJudgedAsSuchAtOnce(t *testing.T) {
	c := newCoreOf(definition{Name: "pods"})
	c.replacePod(nil, &pod{live: true, awaitsPrimary: true, requested: []string{"pods"}})
	c.allocate("a", netip.MustParseAddr("10.0.0.2"))
	wantKnown(t, "leaks", c.after(leakTime).IPv4.Leaked, 1)
	c.replaceNode("10.0.0.0/24")
	wantKnown(t, "leaks, when the pod may hold the address", c.snapshot().IPv4.Leaked, 0)
}

func TestAPodThatReportsAnAddressTwiceIsNoDuplicate(t *testing.T) {
	c := newCore(t, Options{})
	c.replacePod(nil, runningPod("10.0.0.2", "10.0.0.2"))
	wantKnown(t, "duplicates", c.snapshot().IPv4.Duplicates, 0)
}

func TestSuspectsAreEqualOnlyIfEachFieldIs(t *testing.T) {
	addr, owner := netip.MustParseAddr("10.0.0.2"), Owner{"a", "eth0"}
	for other, want := range map[Suspect]bool{
		{addr, owner, epoch.In(time.FixedZone("", 3600))}: true,
		{addr.Next(), owner, epoch}:                       false,
		{addr, Owner{}, epoch}:                            false,
		{addr, owner, epoch.Add(time.Second)}:             false,
	} {
		equal(t, fmt.Sprint(other), other.Equal(Suspect{addr, owner, epoch}), want)
	}
}
