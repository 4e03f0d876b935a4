package ipmetrics

import (
	"net/netip"
	"os"
	"testing"
	"testing/synctest"
	"time"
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
	s := f.Snapshot()
	for _, reuse := range []Reuse{s.IPv4.Reuse, s.IPv6.Reuse} {
		equal(t, "min, mean", []time.Duration{reuse.Min, reuse.Mean}, []time.Duration{0, 40 * time.Second})
		equal(t, "buckets", reuse.buckets([]float64{1, 30, 120}, 1), map[float64]uint64{1: 1, 30: 2, 120: 3})
	}
}

func TestAScanThatOvertakesEventsCountsAndTimesNothingTwice(t *testing.T) {
	addr, a, b := netip.MustParseAddr("10.0.0.2"), content{owner: Owner{"a", "eth0"}}, content{owner: Owner{"b", "eth0"}}
	s := newState(pool{}, false)
	scan := func(now time.Time, files ...addressFile) {
		s.scanned(scanResult{files: files, sinceLast: gapWatched, watching: true}, now)
	}
	scan(epoch, addressFile{addr, a})
	scan(epoch)
	s.removed(addr, epoch)
	later := epoch.Add(time.Minute)
	scan(later, addressFile{addr, b})
	s.created(addr, b, later)
	scan(later, addressFile{addr, a})
	s.removed(addr, later)
	s.created(addr, a, later)

	got := s.snapshot(later).IPv4
	equal(t, "allocations, releases, reuses", []uint64{got.Allocations, got.Releases, got.Reuse.Count}, []uint64{2, 2, 2})
	equal(t, "mean", got.Reuse.Mean, 30*time.Second)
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
		must(t, os.Rename(f.dir, f.dir+".away"))
		f.after(time.Second)
		must(t, os.Rename(f.dir+".away", f.dir))
		f.after(time.Second)
		f.allocate("b", "10.0.0.2")
		equal(t, "IPv4", f.after(time.Second).IPv4, Usage{Used: 2, Allocations: 2, Releases: 2})
	})
}

func TestTheLatestReleasesAreRememberedAndNoMore(t *testing.T) {
	var timer reuseTimer
	var addrs []netip.Addr
	for addr := netip.MustParseAddr("fd00::1"); len(addrs) < 5*generationSize+1; addr = addr.Next() {
		addrs = append(addrs, addr)
		timer.released(addr, epoch)
		if n := len(timer.recent) + len(timer.older); n > 2*generationSize {
			t.Fatalf("%d releases are remembered", n)
		}
	}
	for _, addr := range addrs[len(addrs)-generationSize:] {
		timer.allocated(addr, epoch.AddDate(1, 0, 0)) // the sum of these overflows a Duration
		timer.allocated(addr, epoch)
	}
	equal(t, "reuses", timer.Count, generationSize)
	equal(t, "mean", timer.Mean, 366*24*time.Hour)
}

func TestAClockThatIsSetBackGivesNoNegativeInterval(t *testing.T) {
	var timer reuseTimer
	timer.released(netip.IPv6Loopback(), epoch)
	timer.allocated(netip.IPv6Loopback(), epoch.Add(-time.Hour))
	equal(t, "min", timer.Min, 0)
	equal(t, "reuses", timer.Count, 1)
}
