package hostlocal

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"
	utilsclocktest "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A stepper drives a follower with a real watch, one step at a time.
type stepper struct {
	*follower
	t       *testing.T
	fake    *clocktest.Fake
	updates []Update
	onEvent func() // called after each Update
}

func newStepper(t *testing.T, poll time.Duration) *stepper {
	t.Helper()
	s := &stepper{t: t, fake: clocktest.NewFake(time.Unix(0, 0)), onEvent: func() {}}
	s.follower = &follower{
		Clock: s.fake, Poll: poll, NewWatcher: fsnotify.NewWatcher,
		dir: t.TempDir(), log: klog.Logger{}, pulse: pulse{last: time.Now()},
		deliver: func(u Update) {
			u.Changes = slices.Clone(u.Changes)
			s.updates = append(s.updates, u)
			s.onEvent()
		},
	}
	t.Cleanup(s.stopWatch)
	s.write("a")
	s.wantScan(reasonStart, "gap: found a")
	return s
}

func (s *stepper) write(id string) {
	testkit.Check(s.t, os.WriteFile(filepath.Join(s.dir, someAddr.String()), []byte(id), 0o600))
}

func (s *stepper) remove() { testkit.Check(s.t, os.Remove(filepath.Join(s.dir, someAddr.String()))) }

// delivered describes the Updates since the last call.
func (s *stepper) delivered() (text string) {
	var all mirror
	for _, u := range s.updates {
		if all.changes = append(all.changes, u.Changes...); u.Gap {
			text = "gap: "
		}
	}
	s.updates = nil
	return text + all.drain()
}

func (s *stepper) wantScan(reason scanReason, want string) {
	s.t.Helper()
	testkit.Check(s.t, s.scan(reason))
	if got := s.delivered(); got != want {
		s.t.Errorf("a scan for the reason %q gave %q, want %q", ScanReasons()[reason], got, want)
	}
}

// wait handles events until a scan is due, or until there have been that many changes.
func (s *stepper) wait(changes int) scanReason {
	ctx, cancel := context.WithTimeout(s.t.Context(), 30*time.Second)
	defer cancel()
	s.onEvent = func() {
		if changes -= len(s.updates[len(s.updates)-1].Changes); changes == 0 {
			cancel()
		}
	}
	return s.waitForScan(ctx, clock.NewAlarm(s.fake))
}

func TestOnlySomeReasonsToScanMeanThatEventsWereLost(t *testing.T) {
	for reason, want := range map[scanReason]string{
		reasonPeriodic: "", reasonChmod: "",
		reasonFolder: "gap: released", reasonOverflow: "gap: released", reasonWatchError: "gap: released",
	} {
		s := newStepper(t, 0)
		first := s.watch
		s.remove()
		s.wantScan(reason, want)
		if closed := errors.Is(first.Add(s.dir), fsnotify.ErrClosed); closed != (want != "") {
			t.Errorf("after a scan for the reason %q, the first watch is closed: %v", ScanReasons()[reason], closed)
		}
		if s.status.Scans[reason] != 1 || !s.status.Watching {
			t.Errorf("the status is %+v", s.status)
		}
	}
}

func TestAChangeWhoseEventNeverComesReplacesTheWatch(t *testing.T) {
	s := newStepper(t, 0)
	s.remove()
	<-s.watch.Events
	s.wantScan(reasonPeriodic, "")
	if reason := s.wait(1); reason != reasonWatchError {
		t.Fatalf("the next scan is for the reason %q", ScanReasons()[reason])
	}
	s.wantScan(reasonWatchError, "gap: released")
	if len(s.mirror.disputed) > 0 {
		t.Errorf("%v is still disputed", s.mirror.disputed)
	}
}

func TestAPollIsTimelyForTwoPeriodsInTheSameFolder(t *testing.T) {
	s := newStepper(t, time.Second)
	s.remove()
	s.fake.Step(2 * time.Second)
	s.wantScan(reasonPoll, "released timed")
	s.write("b")
	s.fake.Step(2*time.Second + 1)
	s.wantScan(reasonPoll, "allocated b")
	s.dir = t.TempDir()
	s.wantScan(reasonPoll, "gap: released")
}

func TestThePollAfterASlowOneIsLate(t *testing.T) {
	s := newStepper(t, 0)
	s.NewWatcher = func() (*fsnotify.Watcher, error) {
		s.fake.Step(3 * FallbackPoll)
		return nil, errors.ErrUnsupported
	}
	s.wantScan(reasonWatchError, "gap: ")
	s.remove()
	s.wantScan(reasonPoll, "released")
}

func TestTheScansAroundAFailureOrALostWatchAreGaps(t *testing.T) {
	s := newStepper(t, 0)
	s.NewWatcher = func() (*fsnotify.Watcher, error) { return nil, errors.ErrUnsupported }
	s.remove()
	s.wantScan(reasonWatchError, "gap: released")
	s.write("b")
	s.wantScan(reasonPoll, "allocated b timed")

	dir := s.dir
	s.dir = filepath.Join(dir, someAddr.String()) // not a folder
	s.wantScan(reasonPoll, "gap: ")
	if s.status.Synced || s.status.ReadErrors != 1 {
		t.Errorf("the status is %+v", s.status)
	}
	s.dir = dir
	s.wantScan(reasonPoll, "gap: ")

	s.NewWatcher = fsnotify.NewWatcher
	s.remove()
	s.wantScan(reasonPoll, "gap: released")
}

func TestAWatchThatHasLostTheFolderIsReplaced(t *testing.T) {
	s := newStepper(t, 0)
	testkit.Check(t, s.watch.Remove(s.dir))
	s.remove()
	s.wantScan(reasonPeriodic, "gap: released")
}

func TestAfterAFailedScanEventsWaitForAGoodOne(t *testing.T) {
	for poll, want := range map[time.Duration]scanReason{0: reasonChmod, time.Second: reasonPoll} {
		s := newStepper(t, poll)
		s.status.Synced = false
		s.remove()
		s.handle(fsnotify.Event{Name: filepath.Join(s.dir, someAddr.String()), Op: fsnotify.Remove}, true)
		s.wantScan(want, "gap: released")
	}
}

func TestMarkersFollowTheirEvents(t *testing.T) {
	s := newStepper(t, 0)
	path := filepath.Join(s.dir, "last_reserved_ip.0")
	testkit.Check(t, os.WriteFile(path, []byte(someAddr.String()), 0o600))
	s.handle(fsnotify.Event{Name: path, Op: fsnotify.Write}, true)
	if got := s.updates[0].Markers; len(got) != 1 || got[0].Addr != someAddr || time.Since(got[0].Modified).Abs() > time.Hour {
		t.Errorf("the markers are %v", got)
	}
	for _, op := range []fsnotify.Op{fsnotify.Remove, fsnotify.Rename} {
		s.handle(fsnotify.Event{Name: path, Op: fsnotify.Create}, true)
		s.handle(fsnotify.Event{Name: path, Op: op}, true)
		if got := s.updates[len(s.updates)-1].Markers; len(got) != 0 {
			t.Errorf("the markers are %v after %v", got, op)
		}
	}
}

// An event is handled some time after it was raised, so its file may have changed again.
func TestWhatAnEventMakesOfTheFileAsItIsNow(t *testing.T) {
	const gone, notText = "-", "\xff"
	for _, test := range []struct {
		op         fsnotify.Op
		now, want  string
		readErrors uint64
	}{
		{fsnotify.Write, "b", "rewritten b", 0},
		{fsnotify.Write, notText, "rewritten", 1},
		{fsnotify.Write, gone, "", 0},
		{fsnotify.Create, "b", "rewritten b", 0},
		{fsnotify.Create, gone, "rewritten", 0},
		{fsnotify.Rename, "b", "rewritten b", 0},
		{fsnotify.Rename, gone, "released timed", 0},
		{fsnotify.Remove, "b", "released timed", 0},
	} {
		s := newStepper(t, time.Second)
		if s.write(test.now); test.now == gone {
			s.remove()
		}
		s.handle(fsnotify.Event{Name: filepath.Join(s.dir, someAddr.String()), Op: test.op}, true)
		if got := s.delivered(); got != test.want || s.status.ReadErrors != test.readErrors {
			t.Errorf("%v with %q on file: got %q and %d errors, want %q", test.op, test.now, got, s.status.ReadErrors, test.want)
		}
	}
}

func TestOnlyAnEventOfTheFolderOrAboveItCallsForAScan(t *testing.T) {
	s := newStepper(t, time.Second)
	for event, want := range map[fsnotify.Event]string{
		{Name: s.dir, Op: fsnotify.Remove}:                           "folder",
		{Name: s.dir, Op: fsnotify.Chmod}:                            "chmod",
		{Name: s.dir, Op: fsnotify.Write}:                            "",
		{Name: filepath.Dir(s.dir), Op: fsnotify.Rename}:             "folder",
		{Name: s.dir[:len(s.dir)-1], Op: fsnotify.Remove}:            "",
		{Name: s.dir + "x" + someAddr.String(), Op: fsnotify.Remove}: "",
		{Name: filepath.Join(s.dir, lockName), Op: fsnotify.Chmod}:   "",
	} {
		var got string
		if reason, due := s.handle(event, true); due {
			got = ScanReasons()[reason]
		}
		if got += s.delivered(); got != want {
			t.Errorf("%v: got %q, want %q", event, got, want)
		}
	}
}

func TestAFolderOfNetworksIsRefusedUnlessItHasBeenAStore(t *testing.T) {
	for _, check := range []bool{false, true} {
		s := newStepper(t, time.Second)
		s.CheckFolder = check
		s.remove()
		testkit.Check(t, os.Mkdir(filepath.Join(s.dir, "pods"), 0o755))
		s.wantScan(reasonPoll, "released timed")

		s.wasStore = false
		err := s.scan(reasonPoll)
		if last := s.updates[0]; (err != nil) != check || last.Synced == check || !errors.Is(last.Err, err) {
			t.Errorf("with CheckFolder %v: got %v and %+v", check, err, last)
		}
	}
}

func TestFollowEndsItsWatchAndItsTimer(t *testing.T) {
	fake := utilsclocktest.NewFakeClock(time.Unix(0, 0))
	ctx, cancel := context.WithCancel(t.Context())
	var watcher *fsnotify.Watcher
	testkit.Check(t, Follow(ctx, t.TempDir(), Options{Clock: fake, NewWatcher: keepWatcher(&watcher)}, func(Update) { cancel() }))
	if err := watcher.Add(t.TempDir()); !errors.Is(err, fsnotify.ErrClosed) || fake.HasWaiters() {
		t.Errorf("the watcher gives %v, and a timer is left: %v", err, fake.HasWaiters())
	}
}
