package hostlocal

import (
	"context"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/nodekit/nodekit/clock"
)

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

// A pacer is a follower inside synctest, whose events the test makes up. Time that passes
// outside of wait is time in which the follower does not run.
type pacer struct {
	*follower
	t       *testing.T
	changes mirror
}

func newPacer(t *testing.T) *pacer {
	t.Helper()
	p := &pacer{t: t}
	p.follower = &follower{
		Clock: clock.Real{}, dir: t.TempDir(), status: Status{Synced: true}, pulse: pulse{last: time.Now()},
		watch:   &watch{Watcher: &fsnotify.Watcher{Events: make(chan fsnotify.Event, 2)}},
		deliver: func(u Update) { p.changes.changes = append(p.changes.changes, u.Changes...) },
	}
	p.mirror.scanned(holding("a"), unseen)
	p.mirror.drain()
	return p
}

func (p *pacer) send(op fsnotify.Op) {
	p.watch.Events <- fsnotify.Event{Name: filepath.Join(p.dir, someAddr.String()), Op: op}
}

// wait handles events for at most d, and describes the changes.
func (p *pacer) wait(d time.Duration) (scanReason, string) {
	ctx, cancel := context.WithTimeout(p.t.Context(), d)
	defer cancel()
	return p.waitForScan(ctx, clock.NewAlarm(p.Clock)), p.changes.drain()
}

func TestEventsThatQueuedUpInAStallAreNotTimed(t *testing.T) {
	for pause, want := range map[time.Duration]string{
		2 * time.Second:                  "released timed, allocated timed",
		2*time.Second + time.Millisecond: "released, allocated",
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPacer(t)
			p.send(fsnotify.Remove)
			p.send(fsnotify.Create)
			synctest.Sleep(pause)
			if _, got := p.wait(time.Second); got != want {
				t.Errorf("after a pause of %v: got %q, want %q", pause, got, want)
			}
		})
	}
}

func TestNeitherAQuietFolderNorASlowScanIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPacer(t)
		p.wait(time.Minute - 100*time.Millisecond)
		synctest.Sleep(500 * time.Millisecond)
		time.AfterFunc(900*time.Millisecond, func() { p.send(fsnotify.Remove) })
		if _, got := p.wait(time.Minute); got != "released timed" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAScanThatOvertakesAnEventKeepsTheWatchEvenInAStall(t *testing.T) {
	for _, pause := range []time.Duration{0, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			p := newPacer(t)
			p.mirror.scanned(holding("-"), watched)
			p.deliver = func(Update) { time.Sleep(pause) }
			p.send(fsnotify.Write)
			time.AfterFunc(pause+900*time.Millisecond, func() { p.send(fsnotify.Remove) })
			if reason, _ := p.wait(time.Hour); reason == reasonWatchError || len(p.mirror.files) > 0 {
				t.Errorf("after a pause of %v: a scan for the reason %q, with the files %v", pause, ScanReasons()[reason], p.mirror.files)
			}
		})
	}
}
