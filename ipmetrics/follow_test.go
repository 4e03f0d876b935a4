package ipmetrics

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/fsnotify/fsnotify"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

func TestAllocationsNeedNoRescan(t *testing.T) {
	f := newFixture(t)
	f.allocate("resident", "10.0.0.2")
	f.watch(Options{})
	for range 200 { // mostly gone again before they are read
		f.allocate("a", "10.0.0.3")
		f.write("last_reserved_ip.0", "10.0.0.3")
		f.remove("10.0.0.3")
	}
	s := f.await("every release", func(s Snapshot) bool { return s.IPv4.Releases == 200 })
	equal(t, "used, allocations, reuses, read errors",
		[]uint64{s.IPv4.Used, s.IPv4.Allocations, s.IPv4.Reuse.Count, s.ReadErrors}, []uint64{1, 200, 199, 0})
	equal(t, "rescans", s.Rescans, map[string]uint64{
		"start": 1, "periodic": 0, "poll": 0, "chmod": 0, "folder": 0, "overflow": 0, "watch_error": 0,
	})
	f.wantLogs()
}

func TestAFileThatIsEmptyAtFirstGetsItsOwner(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "fd00::2")
	f.watch(Options{})
	f.write("10.0.0.2", "")
	f.awaitUsed(1, 1)
	f.allocate("a", "10.0.0.2")
	s := f.await("the owner", func(s Snapshot) bool { return s.DualStackOwners == 1 })
	equal(t, "allocations", s.IPv4.Allocations, 1)
}

func TestOtherNetworksAndNamesInTheParentAreIgnored(t *testing.T) {
	f := newFixture(t)
	f.watch(Options{})
	testkit.Check(t, os.Mkdir(f.dir+"2", 0o755))
	testkit.Check(t, os.Mkdir(f.dir[:len(f.dir)-1], 0o755))
	f.allocate("a", "../10.0.0.9", "fd00::2")
	equal(t, "rescans", f.awaitUsed(0, 1).Rescans["folder"], 0)
}

// wantWatched checks that a new address is seen while the clock stands still.
func (f *fixture) wantWatched() {
	f.t.Helper()
	f.allocate("probe", "fd00::99")
	f.await("the probe", func(s Snapshot) bool { return s.IPv6.Used == 1 && s.Watching && s.FolderPresent })
	f.remove("fd00::99")
	f.await("the probe to go", func(s Snapshot) bool { return s.IPv6.Used == 0 })
}

func TestAFolderThatIsMissingAtTheStartIsFoundAtOnce(t *testing.T) {
	for _, below := range []string{"new", "var/lib/cni/new"} {
		f := newFixture(t)
		f.dir = f.path(below)
		f.watch(Options{Ranges: subnets("10.0.0.0/24")})
		s := f.Snapshot()
		equal(t, "synced, watching, present", []bool{s.Synced, s.Watching, s.FolderPresent}, []bool{true, true, false})
		wantKnown(t, "free", s.IPv4.Free, 253)

		testkit.Check(t, os.MkdirAll(f.dir, 0o755))
		f.allocate("a", "10.0.0.2")
		equal(t, "allocations", f.awaitUsed(1, 0).IPv4.Allocations, 1)
		f.wantWatched()
		f.wantLogs()
	}
}

func TestAFolderThatGoesAndComesBackIsFollowed(t *testing.T) {
	for name, takeAway := range map[string]func(dir string) error{
		"removed":        os.RemoveAll,
		"renamed":        func(dir string) error { return os.Rename(dir, dir+".old") },
		"parent removed": func(dir string) error { return os.RemoveAll(filepath.Dir(dir)) },
		"parent renamed": func(dir string) error { return os.Rename(filepath.Dir(dir), filepath.Dir(dir)+".old") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.allocate("a", "10.0.0.2")
			f.watch(Options{})
			testkit.Check(t, takeAway(f.dir))
			f.await("no folder", func(s Snapshot) bool { return !s.FolderPresent && s.IPv4.Used == 0 })
			testkit.Check(t, os.MkdirAll(f.dir, 0o755))
			f.allocate("b", "10.0.0.2", "10.0.0.3")
			equal(t, "IPv4", f.awaitUsed(2, 0).IPv4, Usage{Used: 2, Allocations: 2, Releases: 1})
			f.wantWatched()
			f.wantLogs()
		})
	}
}

// fsnotify meets an error here, which it sends while it holds its lock.
func TestAFolderThatIsRenamedAndRemovedAtOnceDoesNotHangTheCollector(t *testing.T) {
	f := newFixture(t)
	f.watch(Options{})
	for range 5 {
		f.monitor.mu.Lock() // stalls the collector at the next event
		f.allocate("a", "10.0.0.2")
		err := errors.Join(os.Rename(f.dir, f.dir+".old"), os.RemoveAll(f.dir+".old"), os.Mkdir(f.dir, 0o755))
		f.monitor.mu.Unlock()
		testkit.Check(t, err)
		f.wantWatched()
	}
}

func TestAFolderThatIsALinkIsFollowedToItsNewTarget(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "10.0.0.2")
	first, second := f.dir, t.TempDir()
	f.dir += "-link"
	testkit.Check(t, os.Symlink(first, f.dir))
	f.watch(Options{})
	f.awaitUsed(1, 0)
	testkit.Check(t, errors.Join(os.Symlink(second, f.dir+".new"), os.Rename(f.dir+".new", f.dir)))
	f.awaitUsed(0, 0)
	f.wantWatched()
}

func TestAChangeThatRaisesNoEventIsFoundByThePeriodicRescan(t *testing.T) {
	top := t.TempDir()
	f := &fixture{t: t, dir: filepath.Join(top, "link", "networks", "pods")}
	for _, target := range []string{"old", "new"} {
		testkit.Check(t, os.MkdirAll(filepath.Join(top, target, "networks", "pods"), 0o755))
	}
	link := filepath.Join(top, "link")
	testkit.Check(t, os.Symlink("old", link))
	f.allocate("a", "10.0.0.2", "10.0.0.3")
	f.watch(Options{})
	f.remove("10.0.0.3")
	f.awaitUsed(1, 0)

	testkit.Check(t, errors.Join(os.Remove(link), os.Symlink("new", link)))
	f.allocate("b", "10.0.0.4", "10.0.0.5")
	f.fake.Step(hostlocal.RescanPeriod)
	equal(t, "rescans", f.awaitUsed(2, 0).Rescans["periodic"], 1)
	f.allocate("c", "10.0.0.3")
	equal(t, "reuse", f.awaitUsed(3, 0).IPv4.Reuse, Reuse{})
}

func TestWithoutAWatchTheCollectorPollsSaysSoAndTriesAgain(t *testing.T) {
	for name, failing := range map[string]func() (*fsnotify.Watcher, error){
		"no watcher": func() (*fsnotify.Watcher, error) { return nil, syscall.EMFILE },
		"no watch": func() (*fsnotify.Watcher, error) {
			watcher, err := fsnotify.NewWatcher()
			if err == nil {
				err = watcher.Close() // so that Add fails
			}
			return watcher, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.createOnFake(Options{})
			var available atomic.Bool
			f.monitor.newWatcher = func() (*fsnotify.Watcher, error) {
				if available.Load() {
					return fsnotify.NewWatcher()
				}
				return failing()
			}
			f.run()
			f.await("the first scan", func(s Snapshot) bool { return s.Synced })
			f.allocate("a", "10.0.0.2")
			f.fake.Step(hostlocal.FallbackPoll)
			s := f.awaitUsed(1, 0)
			equal(t, "watching", s.Watching, false)
			equal(t, "polls", s.Rescans["poll"], 1)

			available.Store(true)
			f.fake.Step(hostlocal.FallbackPoll)
			f.wantWatched()
			f.wantLogs("polling it instead", "watched again")
		})
	}
}

func TestAFailedWatchIsReplaced(t *testing.T) {
	f := newFixture(t)
	f.createOnFake(Options{})
	watchers := make(chan *fsnotify.Watcher, 2)
	f.monitor.newWatcher = func() (*fsnotify.Watcher, error) {
		watcher, err := fsnotify.NewWatcher()
		watchers <- watcher
		return watcher, err
	}
	f.run()
	f.await("the first scan", func(s Snapshot) bool { return s.Synced })
	(<-watchers).Errors <- syscall.EIO
	f.await("a rescan", func(s Snapshot) bool { return s.Rescans["watch_error"] == 1 })
	f.wantWatched()

	// An unmount drops the watch like this, with no event.
	testkit.Check(t, (<-watchers).Remove(f.dir))
	f.fake.Step(hostlocal.RescanPeriod)
	f.wantWatched()
}

func TestAFolderThatKeepsEmptyingCountsEachAllocationOnce(t *testing.T) {
	f := newFixture(t)
	f.allocate("first", "10.0.0.2")
	f.watch(Options{})
	const rounds = 1000
	for range rounds {
		f.remove("10.0.0.2")
		f.allocate("next", "10.0.0.2")
	}
	s := f.await("every event", func(s Snapshot) bool { return s.IPv4.Reuse.Count == rounds })
	equal(t, "allocations", s.IPv4.Allocations, rounds)
	equal(t, "releases", s.IPv4.Releases, rounds)
}

func TestAChmodOfTheFolderKeepsTheReleaseTimes(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "10.0.0.2", "10.0.0.3")
	f.watch(Options{})
	f.remove("10.0.0.2")
	testkit.Check(t, os.Chmod(f.dir, 0o750))
	f.await("a rescan", func(s Snapshot) bool { return s.Rescans["chmod"] > 0 })
	f.allocate("b", "10.0.0.2")
	f.await("the reuse", func(s Snapshot) bool { return s.IPv4.Reuse.Count == 1 })
}
