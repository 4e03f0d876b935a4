package ipmetrics

import (
	"net/netip"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

func TestReuseIsTimedForBothFamiliesZeroIncluded(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "10.0.0.2", "fd00::2")
	f.watch(Options{})
	// The longer steps set off a rescan, which races with the allocation.
	for _, interval := range []time.Duration{90 * time.Second, 0, 30 * time.Second} {
		before := f.Snapshot().IPv6.Reuse.Count
		f.remove("10.0.0.2", "fd00::2")
		f.allocate("mark", "10.0.0.9") // its event follows those of the removals
		f.await("the releases", func(s Snapshot) bool { return s.IPv6.Used == 0 && s.IPv4.Used == 1 })
		f.fake.Step(interval)
		f.allocate("b", "10.0.0.2", "fd00::2")
		f.await("the reuse", func(s Snapshot) bool { return s.IPv6.Reuse.Count == before+1 })
	}
	for _, usage := range f.figures().family {
		reuse := usage.histogram
		equal(t, "the summary", usage.Reuse, reuse.Reuse)
		equal(t, "min, mean", []time.Duration{reuse.Min, reuse.Mean}, []time.Duration{0, 40 * time.Second})
		equal(t, "buckets", reuse.buckets([]float64{1, 30, 120}, 1), map[float64]uint64{1: 1, 30: 2, 120: 3})
	}
}

func TestAnIntervalIsCountedOnlyIfBothEndsWereTimed(t *testing.T) {
	addr := netip.MustParseAddr("10.0.0.2")
	c := newCore(t, Options{})
	c.allocate("a", addr)
	for i, timed := range [][2]bool{{true, true}, {false, true}, {true, false}, {false, true}, {false, false}} {
		c.change(hostlocal.Change{Kind: hostlocal.Released, Addr: addr, Timed: timed[0]})
		c.now = c.now.Add(time.Minute >> i)
		c.change(hostlocal.Change{Kind: hostlocal.Allocated, Addr: addr, Timed: timed[1]})
	}
	got := c.snapshot().IPv4
	equal(t, "allocations, releases", []uint64{got.Allocations, got.Releases}, []uint64{6, 5})
	equal(t, "reuse", got.Reuse, Reuse{1, time.Minute, time.Minute})
}

func TestAChangeThatALatePollFindsIsNotTimed(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "10.0.0.2")
	f.watch(Options{Poll: time.Second})
	f.remove("10.0.0.2")
	f.fake.Step(6 * time.Second)
	f.awaitUsed(0, 0)
	f.allocate("b", "10.0.0.2")
	f.fake.Step(time.Second)
	equal(t, "IPv4", f.awaitUsed(1, 0).IPv4, Usage{Used: 1, Allocations: 1, Releases: 1})
}

func TestPollingTimesReuseToWithinItsPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2")
		f.poll(Options{})
		f.remove("10.0.0.2")
		f.after(45 * time.Second)
		f.allocate("b", "10.0.0.2")
		equal(t, "min", f.after(time.Second).IPv4.Reuse.Min, 45*time.Second)

		f.remove("10.0.0.2")
		f.allocate("c", "10.0.0.2") // within one period: counted, but not timed
		got := f.after(time.Second).IPv4
		equal(t, "allocations, releases, reuses", []uint64{got.Allocations, got.Releases, got.Reuse.Count}, []uint64{2, 2, 1})
	})
}

func TestNoIntervalSpansAFolderThatWasAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2", "10.0.0.3")
		f.poll(Options{})
		f.remove("10.0.0.2")
		f.after(time.Second)
		testkit.Check(t, os.Rename(f.dir, f.dir+".away"))
		f.after(time.Second)
		testkit.Check(t, os.Rename(f.dir+".away", f.dir))
		f.after(time.Second)
		f.allocate("b", "10.0.0.2")
		equal(t, "IPv4", f.after(time.Second).IPv4, Usage{Used: 2, Allocations: 2, Releases: 2})
	})
}

func TestTheLatestReleasesAreRememberedAndNoMore(t *testing.T) {
	var timer reuseTimer
	timer.forget()
	var addrs []netip.Addr
	for addr := netip.MustParseAddr("fd00::1"); len(addrs) < 5*rememberedReleases+1; addr = addr.Next() {
		addrs = append(addrs, addr)
		timer.released(addr, true, epoch)
		if n := timer.releasedAt.Len(); n > 2*rememberedReleases {
			t.Fatalf("%d releases are remembered", n)
		}
	}
	for _, addr := range addrs[len(addrs)-rememberedReleases:] {
		timer.allocated(addr, true, epoch.AddDate(1, 0, 0)) // the sum of these overflows a Duration
		timer.allocated(addr, true, epoch)
	}
	equal(t, "reuses", timer.Count, rememberedReleases)
	equal(t, "mean", timer.Mean, 366*24*time.Hour)
}

func TestAClockThatIsSetBackGivesNoNegativeInterval(t *testing.T) {
	var timer reuseTimer
	timer.forget()
	timer.released(netip.IPv6Loopback(), true, epoch)
	timer.allocated(netip.IPv6Loopback(), true, epoch.Add(-time.Hour))
	equal(t, "min", timer.Min, 0)
	equal(t, "reuses", timer.Count, 1)
}
