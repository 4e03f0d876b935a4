//go:build linux

package ipmetrics

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodekit/nodekit/internal/testkit"
)

// dropPrivileges makes this thread obey file modes. For any user but root it does already.
func dropPrivileges() error {
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
}

func TestAnUnreadableFileIsUsedAndMakesNoFalseFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2", "fd00::2")
		f.allocate("b", "10.0.0.3", "fd00::3")
		testkit.Check(t, errors.Join(os.Chmod(f.path("10.0.0.2"), 0), os.Chmod(f.path("10.0.0.3"), 0)))
		f.poll(Options{Ranges: subnets("10.0.0.0/24", "fd00::/64")})
		equal(t, "read errors", f.Snapshot().ReadErrors, 2)

		s := f.after(time.Minute)
		equal(t, "used, unreadable, faults", []uint64{s.IPv4.Used, s.IPv4.Unreadable, faults(s)}, []uint64{2, 2, 0})
		wantKnown(t, "free", s.IPv4.Free, 251)
		f.wantLogs("permission denied", "skipped=59")
	})
}

func TestAChangeOfModeIsSeenAtOnce(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "10.0.0.2", "fd00::2")
	f.watch(Options{})
	testkit.Check(t, os.Chmod(f.path("10.0.0.2"), 0))
	f.await("an unreadable file", func(s Snapshot) bool { return s.IPv4.Unreadable == 1 && s.ReadErrors == 1 })
	testkit.Check(t, os.Chmod(f.path("10.0.0.2"), 0o600))
	s := f.await("its owner", func(s Snapshot) bool { return s.IPv4.Unreadable == 0 && s.DualStackOwners == 1 })
	equal(t, "allocations", s.IPv4.Allocations, 0)
}

func TestAnUnreadableFolderHasNoFiguresUntilItCanBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2")
		f.poll(Options{})
		testkit.Check(t, os.Chmod(f.dir, 0))
		s := f.after(3 * time.Second)
		testkit.ErrorContains(t, f.Err(), `network "pods"`, "permission denied")
		testkit.Check(t, os.Chmod(f.dir, 0o755))
		equal(t, "synced, present", []bool{s.Synced, s.FolderPresent}, []bool{false, true})
		equal(t, "IPv4", s.IPv4, Usage{})
		equal(t, "read errors", s.ReadErrors, 3)
		equal(t, "IPv4 afterwards", f.after(time.Second).IPv4, Usage{Used: 1})
		f.wantLogs("Cannot read the network's folder", "can be read again")
		f.wantLogs(`network="pods"`, `network="pods"`)
		testkit.Check(t, f.Err())
	})
}

func TestOnlyRegularFilesAreReadAndOnlyTheirStart(t *testing.T) {
	addOddFiles := func(f *fixture) {
		testkit.Check(t, errors.Join(
			unix.Mkfifo(f.path("10.0.0.3"), 0o600),
			os.Mkdir(f.path("10.0.0.4"), 0o755),
			os.Symlink(f.path("10.0.0.2"), f.path("10.0.0.5")),
			os.Symlink("nowhere", f.path("10.0.0.6")),
			os.WriteFile(f.path("10.0.0.7"), nil, 0o600),
			os.Truncate(f.path("10.0.0.7"), 1<<30), // sparse
			unix.Mkfifo(f.path("last_reserved_ip.0"), 0o600),
			unix.Mkfifo(f.path("lock"), 0o600),
		))
	}
	scanned, watched := newFixture(t), newFixture(t)
	addOddFiles(scanned)
	for _, f := range []*fixture{scanned, watched} {
		f.allocate("a", "10.0.0.2")
		f.watch(Options{})
	}
	addOddFiles(watched)
	for _, f := range []*fixture{scanned, watched} {
		f.await("five unreadable files", func(s Snapshot) bool { return s.IPv4.Used == 6 && s.IPv4.Unreadable == 5 })
		f.fake.Step(settleTime)
		equal(t, "faults", faults(f.Snapshot()), 0)
	}
}

func TestAFIFOIsNoFolder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "10.0.0.2")
	testkit.Check(t, unix.Mkfifo(path, 0o600))
	_, err := New(path, Options{})
	testkit.ErrorContains(t, err, "not a directory")
}

func TestTheFolderIsNeverWrittenAndTheLockNeverTaken(t *testing.T) {
	f := newFixture(t)
	f.allocate("a", "10.0.0.2")
	lock, err := os.Create(f.path("lock"))
	testkit.Check(t, err)
	defer func() { testkit.Check(t, lock.Close()) }()
	testkit.Check(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))

	// Any change in the folder, and any opening of the lock, would queue an event.
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	testkit.Check(t, err)
	defer func() { testkit.Check(t, unix.Close(events)) }()
	_, err = unix.InotifyAddWatch(events, f.dir, unix.IN_ALL_EVENTS&^(unix.IN_OPEN|unix.IN_ACCESS|unix.IN_CLOSE_NOWRITE))
	testkit.Check(t, err)
	_, err = unix.InotifyAddWatch(events, lock.Name(), unix.IN_ALL_EVENTS)
	testkit.Check(t, err)

	f.watch(Options{})
	f.awaitUsed(1, 0)
	f.stop()
	if n, err := unix.Read(events, make([]byte, 4096)); !errors.Is(err, unix.EAGAIN) {
		t.Errorf("the collector caused %d bytes of events (%v)", n, err)
	}
}

func TestAnOverflowIsRepairedAndInventsNoReuse(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	testkit.Check(t, err)
	queueSize, err := strconv.Atoi(strings.TrimSpace(string(text)))
	testkit.Check(t, err)
	f := newFixture(t)
	f.allocate("a", "10.0.0.2", "10.0.0.3", "10.0.0.4")
	f.write("lock", "")
	f.write("last_reserved_ip.0", "10.0.0.4")
	f.watch(Options{})
	f.remove("10.0.0.2")
	f.awaitUsed(2, 0)

	f.monitor.mu.Lock() // stalls the collector at the next address's event
	f.allocate("b", "10.0.0.5")
	for range queueSize/2 + 4096 { // two names in turn, or the kernel merges the events
		testkit.Check(t, errors.Join(os.Chmod(f.path("lock"), 0o600), os.Chmod(f.path("last_reserved_ip.0"), 0o600)))
	}
	f.allocate("unseen", "10.0.0.2")
	f.remove("10.0.0.2", "10.0.0.3", "10.0.0.4")
	f.allocate("c", "10.0.0.4", "fd00::4")
	f.monitor.mu.Unlock()

	s := f.await("the rescan", func(s Snapshot) bool { return s.Rescans["overflow"] == 1 })
	equal(t, "IPv4", s.IPv4, Usage{Used: 2, Allocations: 2, Releases: 3})
	equal(t, "dual-stack owners", s.DualStackOwners, 1)
	f.allocate("d", "10.0.0.2", "10.0.0.3")
	equal(t, "reuse", f.awaitUsed(4, 1).IPv4.Reuse, Reuse{})
}

func TestRunLeavesNoFileOpen(t *testing.T) {
	openFiles := func() []fs.DirEntry {
		entries, err := os.ReadDir("/proc/self/fd")
		testkit.Check(t, err)
		return entries
	}
	f := newFixture(t)
	f.allocate("a", "10.0.0.2")
	before := len(openFiles())
	f.watch(Options{})
	testkit.Check(t, os.Rename(f.dir, f.dir+".old"))
	f.awaitUsed(0, 0)
	f.stop()
	equal(t, "open files", len(openFiles()), before)
}
