package ipmetrics

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	utilsclocktest "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestNewNamesTheBadArgument(t *testing.T) {
	client := newAPI().CoreV1()
	ranges := func(ranges ...Range) Options { return Options{Ranges: ranges} }
	for want, opts := range map[string]Options{
		"Options.Ranges and Options.RangeSets are both":      {Ranges: subnets("10.0.0.0/24"), RangeSets: [][]Range{subnets("10.0.1.0/24")}},
		"Options.RangeSets[0]: the range set is empty":       {RangeSets: [][]Range{{}}},
		"RangeSets[0]: 10.0.0.0/24 and fd00::/64 are in one": {RangeSets: [][]Range{subnets("10.0.0.0/24", "fd00::/64")}},
		"RangeSets[1]: 10.0.0.1-10.0.0.254 overlaps":         {RangeSets: [][]Range{subnets("10.0.0.0/24"), subnets("10.0.0.0/24")}},
		"Options.Poll is -1s":                                {Poll: -time.Second},
		"Options.Client is nil: DetectLeaks":                 {DetectLeaks: true},
		"Options.Client is nil: NodeName":                    {NodeName: nodeName},
		"Options.NodeName is empty":                          {Client: client},
		`Options.NodeName is "node-a\n"`:                     {Client: client, NodeName: "node-a\n"},
		"Options.Ranges[0]: Range.Subnet is invalid":         ranges(Range{}),
		"it must be an IPv4 or IPv6 prefix":                  ranges(subnets("::ffff:10.0.0.0/120")...),
		"no host bits, like 10.0.0.0/24":                     ranges(subnets("10.0.0.1/24")...),
		"10.0.0.0/31: it is too small":                       ranges(subnets("10.0.0.0/31")...),
		"Start is 10.0.1.2: it must be in":                   ranges(partOf24("10.0.1.2", "", "")),
		"End is fd00::9: it must be in":                      ranges(partOf24("", "fd00::9", "")),
		"End is 10.0.0.8: it must not come before":           ranges(partOf24("10.0.0.9", "10.0.0.8", "")),
		"Gateway is fd00::1":                                 ranges(partOf24("", "", "fd00::1")),
		"[1]: 10.0.0.1-10.0.255.254 overlaps":                ranges(subnets("10.0.3.0/24", "10.0.0.0/16")...),
	} {
		_, err := New(t.TempDir(), opts)
		testkit.ErrorContains(t, err, want)
	}
	_, err := New("", Options{})
	testkit.ErrorContains(t, err, "dir is empty")
	_, err = New("doc.go", Options{})
	testkit.ErrorContains(t, err, "doc.go")
}

func TestNetworksListsTheFoldersOfADataDir(t *testing.T) {
	f := newFixture(t)
	dataDir := filepath.Dir(f.dir)
	f.write("lock", "")
	f.write("../README", "")
	testkit.Check(t, errors.Join(os.Mkdir(f.path("../lock"), 0o755), os.Mkdir(f.path("../lost+found"), 0o700), os.Symlink(f.dir, f.path("../linked"))))
	names, err := Networks(dataDir)
	testkit.Check(t, err)
	equal(t, "networks", names, []string{"linked", "lock", "pods"})

	_, err = New(dataDir, Options{})
	testkit.ErrorContains(t, err, `holds the networks ["linked" "lock" "pods"]`)
	_, err = Networks(f.dir)
	testkit.ErrorContains(t, err, "is one network's folder")
	if _, err = Networks(f.path("missing")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing folder gave %v", err)
	}
}

func TestRunFailsIfTheFolderTurnsOutToHoldNetworks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		opts := newAPI(newNode()).options()
		opts.Poll = time.Second
		f.create(opts)
		time.AfterFunc(time.Minute/7, func() { testkit.Check(t, os.Mkdir(f.path("kindnet"), 0o755)) })
		testkit.ErrorContains(t, f.Run(t.Context()), `holds the networks ["kindnet"]`)
		equal(t, "synced", f.Snapshot().Synced, false)
	})
}

func TestAStrayFolderInANetworkIsNoError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2")
		testkit.Check(t, os.Mkdir(f.path("backup"), 0o755))
		f.poll(Options{})
		f.remove("10.0.0.2")
		equal(t, "IPv4", f.after(time.Second).IPv4, Usage{Releases: 1})
	})
}

func TestTheCollectorRunsOnEitherFakeClock(t *testing.T) {
	type stepper interface {
		clock.Clock
		Step(time.Duration)
	}
	for name, fake := range map[string]stepper{"clocktest": clocktest.NewFake(epoch), "k8s.io/utils": utilsclocktest.NewFakeClock(epoch)} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.allocate("a", "10.0.0.2")
			opts := newAPI(newNode("10.0.0.0/24")).options()
			opts.Clock = fake
			f.create(opts)
			f.run()
			f.await("the pods", func(s Snapshot) bool { return s.IPv4.leaked.known })
			fake.Step(leakTime)
			wantKnown(t, "leaks", f.Snapshot().IPv4.Leaked, 1)
			f.await("a rescan", func(s Snapshot) bool { return s.Rescans["periodic"] > 0 })
		})
	}
}

func TestRunRunsOnceEndsItsGoroutinesAndLeavesItsLastFigures(t *testing.T) {
	f := newFixture(t)
	f.write("10.0.0.2", "")
	f.watch(newAPI(newNode("10.0.0.0/24")).options())
	f.await("the pods", func(s Snapshot) bool { return s.IPv4.leaked.known })
	testkit.ErrorContains(t, f.Run(t.Context()), "twice")
	f.stop()

	var stacks []byte
	eventually(t, func() bool { // a goroutine that was joined may still be returning
		stacks = make([]byte, 1<<20)
		stacks = stacks[:runtime.Stack(stacks, true)]
		return !bytes.Contains(stacks, []byte("fsnotify")) && !bytes.Contains(stacks, []byte("(*monitor)"))
	}, func() { t.Fatalf("goroutines are left:\n%s", stacks) })

	f.fake.Step(time.Hour)
	s := f.Snapshot()
	equal(t, "used, faults", []uint64{s.IPv4.Used, faults(s)}, []uint64{1, 0})
	equal(t, "watching", s.Watching, false)
}

func TestScrapesAreSafeBesideChurn(t *testing.T) {
	f := newFixture(t)
	f.allocate("resident", "10.0.0.2")
	f.watch(newAPI(newNode("10.0.0.0/24")).options())
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(f.Collector, f.Netd())
	var scrapers sync.WaitGroup
	for range 3 {
		scrapers.Go(func() {
			for range 30 {
				if _, err := registry.Gather(); err != nil {
					t.Error(err)
				}
				if u := f.Snapshot().IPv4; u.Used != 1+u.Allocations-u.Releases {
					t.Errorf("the figures are not of one instant: %+v", u)
				}
			}
		})
	}
	for range 100 {
		f.allocate("a", "10.0.0.3")
		f.fake.Step(time.Second)
		f.remove("10.0.0.3")
	}
	scrapers.Wait()
	f.await("every release", func(s Snapshot) bool { return s.IPv4.Releases == 100 && s.IPv4.Used == 1 })
}
