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

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestEventsAreNotTimelyUntilAStallHasBeenCaughtUp(t *testing.T) {
	start := time.Unix(0, 0)
	p := pulse{last: start}
	for _, step := range []struct {
		ms     int
		timely bool
	}{{1000, true}, {3000, true}, {5001, false}, {5002, false}, {6000, false}, {6001, true}, {12000, false}, {13000, true}} {
		if got := p.beat(start.Add(time.Duration(step.ms) * time.Millisecond)); got != step.timely {
			t.Errorf("at %d ms, timely is %v", step.ms, got)
		}
	}
}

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
		s.remove()
		s.wantScan(reason, want)
		if s.status.Scans[reason] != 1 || !s.status.Watching {
			t.Errorf("the status is %+v", s.status)
		}
	}
}

func TestEventsThatQueuedUpInAStallAreNotTimed(t *testing.T) {
	s := newStepper(t, 0)
	s.remove()
	s.write("b")
	s.pulse.last = time.Now().Add(-6 * time.Second)
	s.wait(2)
	if got, want := s.delivered(), "released, allocated b"; got != want {
		t.Errorf("got %q, want %q", got, want)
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
	s.handle(fsnotify.Event{Name: path, Op: fsnotify.Remove}, true)
	if got := s.updates[1].Markers; len(got) != 0 {
		t.Errorf("the markers are %v after the removal", got)
	}
}
