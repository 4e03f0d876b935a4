package hostlocal

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
)

const (
	// RescanPeriod bounds how long a change that raises no event stays unseen.
	RescanPeriod = 30 * time.Second
	// FallbackPoll is the period of scans while no watch can be had.
	FallbackPoll = 2 * time.Second
)

// Options configures Follow.
type Options struct {
	Clock clock.Clock
	// Poll, if it is not zero, is the period of scans that replace the watch.
	Poll time.Duration
	// CheckFolder makes Follow fail if the folder turns out to be a whole dataDir.
	CheckFolder bool
	NewWatcher  func() (*fsnotify.Watcher, error)
}

// Follow reads dir and tells deliver of each change, until ctx ends. It retries every
// failure but that of Options.CheckFolder. All its work is on the caller's goroutine.
func Follow(ctx context.Context, dir string, opts Options, deliver func(Update)) error {
	f := &follower{Options: opts, dir: dir, deliver: deliver, log: klog.FromContext(ctx), pulse: pulse{last: time.Now()}}
	alarm := clock.NewAlarm(f.Clock)
	defer alarm.Stop()
	defer f.stopWatch()
	for reason := reasonStart; ctx.Err() == nil; reason = f.waitForScan(ctx, alarm) {
		if err := f.scan(reason); err != nil {
			return err
		}
		alarm.Set(f.scannedAt.Add(f.period()))
	}
	return nil
}

// A follower is the state of one call of Follow. It needs no lock.
type follower struct {
	Options
	dir     string
	deliver func(Update)
	log     klog.Logger

	watch     *watch // nil while polling
	pulse     pulse
	scannedAt time.Time   // when the last scan began
	folder    fs.FileInfo // as the last scan found it; nil if it was missing
	wasStore  bool        // the folder has held a file of host-local's

	mirror  mirror
	status  Status
	markers []Marker // kept only so that each Update can reuse its memory

	watchErrors, folderErrors, fileErrors errlog.Limiter
}

func (f *follower) period() time.Duration {
	if f.watch == nil {
		return cmp.Or(f.Poll, FallbackPoll)
	}
	return RescanPeriod
}

// scan reads the whole folder. It makes sure of the watch first, so that no change
// falls between the two.
func (f *follower) scan(reason scanReason) error {
	began, since := f.Clock.Now(), unseen
	if f.watch != nil && f.status.Synced && !reason.losesEvents() && f.watch.intact() {
		since = watched
	} else {
		f.restartWatch()
	}
	found, err := scanFolder(f.dir)
	if f.wasStore = f.wasStore || found.isStore; f.CheckFolder && !f.wasStore && err == nil {
		if err := CheckFolder(f.dir); err != nil {
			f.status.Synced = false
			f.deliver(Update{Status: f.status, Err: err})
			return err
		}
	}
	if f.watch == nil && !f.status.Watching && f.status.Synced && os.SameFile(f.folder, found.folder) {
		if since = polled; began.Sub(f.scannedAt) > 2*f.period() {
			since = delayed
		}
	}
	f.scannedAt, f.folder = began, found.folder
	f.status.Scans[reason]++
	f.status.Synced, f.status.Present, f.status.Watching = err == nil, found.folder != nil, f.watch != nil

	if err != nil {
		f.status.ReadErrors++
		f.folderErrors.Error(f.log, began, err, "Cannot read the network's folder")
		f.deliver(Update{Status: f.status, Err: err, Gap: true})
		return nil
	}
	f.folderErrors.Recovered(f.log, "The network's folder can be read again")
	f.countUnreadable(found.failures...)
	f.mirror.scanned(found, since)
	f.publish(since == unseen)
	f.mirror.changes = nil // a scan's can be many, and an event has one
	return nil
}

func (f *follower) publish(gap bool) {
	f.markers = slices.AppendSeq(f.markers[:0], maps.Values(f.mirror.markers))
	f.deliver(Update{Status: f.status, Gap: gap, Changes: f.mirror.changes, Markers: f.markers})
	f.mirror.changes = f.mirror.changes[:0]
}

func (f *follower) countUnreadable(failures ...error) {
	if len(failures) > 0 {
		f.status.ReadErrors += uint64(len(failures))
		f.fileErrors.Error(f.log, f.Clock.Now(), failures[0], "Cannot read an address's file; it counts as used, with no owner")
	}
}

func (f *follower) restartWatch() {
	if f.Poll > 0 {
		return
	}
	f.stopWatch()
	var err error
	if f.watch, err = newWatch(f.dir, f.NewWatcher); err != nil {
		f.watchErrors.Error(f.log, f.Clock.Now(), err, "Cannot watch the network's folder; polling it instead")
	} else {
		f.watchErrors.Recovered(f.log, "The network's folder is watched again")
	}
}

func (f *follower) stopWatch() {
	if f.watch != nil {
		f.watch.stop()
	}
}

// waitForScan applies events until a scan is due, and says why. The reason means
// nothing if ctx has ended.
func (f *follower) waitForScan(ctx context.Context, alarm *clock.Alarm) scanReason {
	if f.watch == nil {
		select {
		case <-ctx.Done():
		case <-alarm.C():
		}
		return reasonPoll
	}
	f.pulse.beat(time.Now()) // the first tick is a whole period away
	ticker := time.NewTicker(pulsePeriod)
	defer ticker.Stop()
	for done := ctx.Done(); ; {
		select {
		case <-done:
			return reasonPeriodic
		case <-alarm.C():
			return reasonPeriodic
		case <-ticker.C:
			if timely := f.pulse.beat(time.Now()); timely && len(f.mirror.disputed) > 0 {
				return reasonWatchError // the last scan found a change whose event never came
			}
		case err := <-f.watch.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				return reasonOverflow
			}
			f.log.V(2).Info("Starting the watch again", "err", err)
			return reasonWatchError
		case event := <-f.watch.Events:
			if reason, due := f.handle(event, f.pulse.beat(time.Now())); due {
				return reason
			}
		}
	}
}

// handle takes one event, and says whether it calls for a scan.
func (f *follower) handle(event fsnotify.Event, timely bool) (reason scanReason, due bool) {
	if _, aboveUs := cutFolder(f.dir, event.Name); aboveUs || event.Name == f.dir {
		if event.Op == fsnotify.Chmod {
			return reasonChmod, true
		}
		return reasonFolder, event.Op != fsnotify.Write // off Linux, any change inside is a Write
	}
	name, inside := cutFolder(event.Name, f.dir)
	if !inside || !f.status.Synced {
		return 0, false
	}
	if addr, isAddress := parseName(name); isAddress {
		f.addressChanged(addr, event, timely)
		f.publish(false)
	} else if isMarker(name) {
		f.markerChanged(name, event)
		f.publish(false)
	}
	return 0, false
}

func (f *follower) addressChanged(addr netip.Addr, event fsnotify.Event, timely bool) {
	if event.Has(fsnotify.Remove) {
		f.mirror.removed(addr, timely)
		return
	}
	owner, _, err := readOwner(nil, event.Name, typeOf(event.Name))
	gone := errors.Is(err, fs.ErrNotExist)
	content := Content{owner, err != nil && !gone}
	if content.Unreadable {
		f.countUnreadable(err)
	}
	switch {
	case event.Has(fsnotify.Create):
		f.mirror.created(addr, content, timely) // even if it is gone: its removal is in the queue
	case !gone:
		f.mirror.rewritten(addr, content)
	case event.Has(fsnotify.Rename):
		f.mirror.removed(addr, timely)
	}
}

func (f *follower) markerChanged(name string, event fsnotify.Event) {
	if event.Has(fsnotify.Remove) || event.Has(fsnotify.Rename) {
		delete(f.mirror.markers, name)
	} else {
		f.mirror.markerWritten(name, readMarker(nil, event.Name, typeOf(event.Name)))
	}
}

// cutFolder returns the part of path that lies below dir.
func cutFolder(path, dir string) (below string, ok bool) {
	if below, ok = strings.CutPrefix(path, dir); !ok || below == "" || !os.IsPathSeparator(below[0]) {
		return "", false
	}
	return below[1:], true
}
