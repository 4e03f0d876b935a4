package ipmetrics

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
)

const (
	// rescanPeriod bounds how long a change that raises no event stays unseen.
	rescanPeriod = 30 * time.Second
	// fallbackPoll is the period of scans while no watch can be had.
	fallbackPoll = 2 * time.Second

	unreadableMessage = "Cannot read an address's file; it counts as used, with no owner"
)

// A follower keeps a Collector's state in step with the folder.
type follower struct {
	*Collector
	log        klog.Logger
	watch      *watch      // nil while polling
	polled     fs.FileInfo // the folder, if the last scan was a poll that could read it
	wasNetwork bool        // the folder has held a file of host-local's

	watchTrouble, folderTrouble, fileTrouble trouble
}

// run scans, calls scanned once, and then follows the folder until ctx ends.
func (f *follower) run(ctx context.Context, scanned func()) error {
	alarm := clock.NewAlarm(f.clock)
	defer alarm.Stop()
	defer f.stopWatch()
	for reason := reasonStart; ctx.Err() == nil; reason = f.followEvents(ctx, alarm) {
		began := f.clock.Now()
		if err := f.scan(reason); err != nil {
			return err
		}
		if reason == reasonStart {
			scanned()
		}
		if reason != reasonEmptied || f.watch == nil { // that scan stands in for no other
			alarm.Set(began.Add(f.period()))
		}
	}
	return nil
}

func (f *follower) period() time.Duration {
	if f.watch == nil {
		return cmp.Or(f.poll, fallbackPoll)
	}
	return rescanPeriod
}

// scan makes sure of the watch first, so that no change falls between the two.
func (f *follower) scan(reason scanReason) error {
	watched := f.watch != nil && !reason.losesEvents() && f.watch.intact()
	if !watched {
		f.restartWatch()
	}
	found, err := scanFolder(f.dir)
	if f.wasNetwork = f.wasNetwork || found.isNetwork; !f.wasNetwork && len(found.networks) > 0 {
		f.update(func(s *state, _ time.Time) { s.synced = false })
		return holdsNetworks(f.dir, found.networks)
	}
	f.folderTrouble.report(f.log, err, "Cannot read the network's folder")
	f.fileTrouble.report(f.log, cmp.Or(found.failures...), unreadableMessage)

	result := scanResult{listing: found, reason: reason, failed: err != nil, watching: f.watch != nil}
	var polled fs.FileInfo
	if !result.watching && !result.failed {
		polled = found.folder
	}
	if watched {
		result.sinceLast = gapWatched
	} else if os.SameFile(f.polled, polled) {
		result.sinceLast = gapPolled
	}
	f.polled = polled
	f.update(func(s *state, now time.Time) { s.scanned(result, now) })
	return nil
}

func (f *follower) restartWatch() {
	if f.poll > 0 {
		return
	}
	f.stopWatch()
	var err error
	f.watch, err = newWatch(f.dir, f.newWatcher)
	f.watchTrouble.report(f.log, err, "Cannot watch the network's folder; polling it instead")
}

func (f *follower) stopWatch() {
	if f.watch != nil {
		f.watch.stop()
		f.watch = nil
	}
}

// followEvents applies events until a scan is due, and says why. The reason means
// nothing if ctx has ended.
func (f *follower) followEvents(ctx context.Context, alarm *clock.Alarm) scanReason {
	if f.watch == nil {
		select {
		case <-ctx.Done():
		case <-alarm.C():
		}
		return reasonPoll
	}
	for done := ctx.Done(); ; {
		select {
		case <-done:
			return reasonPeriodic
		case <-alarm.C():
			return reasonPeriodic
		case err := <-f.watch.Errors:
			if errors.Is(err, fsnotify.ErrEventOverflow) {
				return reasonOverflow
			}
			f.log.V(2).Info("Starting the watch again", "err", err)
			return reasonWatchError
		case event := <-f.watch.Events:
			if reason, due := f.apply(event); due {
				return reason
			}
		}
	}
}

// apply takes one event, and says whether it calls for a scan.
func (f *follower) apply(event fsnotify.Event) (reason scanReason, due bool) {
	if _, aboveUs := cutFolder(f.dir, event.Name); aboveUs || event.Name == f.dir {
		if event.Op == fsnotify.Chmod {
			return reasonChmod, true
		}
		return reasonFolder, event.Op != fsnotify.Write // off Linux, any change inside is a Write
	}
	name, inside := cutFolder(event.Name, f.dir)
	addr, isAddress := parseName(name)
	if !inside || !isAddress {
		return 0, false
	}
	if event.Has(fsnotify.Remove) {
		return reasonEmptied, f.release(addr)
	}

	owner, err := readOwnerAt(event.Name)
	gone := errors.Is(err, fs.ErrNotExist)
	if gone && event.Has(fsnotify.Rename) {
		return reasonEmptied, f.release(addr)
	}
	file := content{owner, err != nil && !gone}
	if file.unreadable {
		f.fileTrouble.report(f.log, err, unreadableMessage)
	}
	f.update(func(s *state, now time.Time) {
		if event.Has(fsnotify.Create) {
			s.created(addr, file, now) // even if it is gone: its removal is in the queue
		} else if !gone {
			s.rewritten(addr, file, now)
		}
	})
	return 0, false
}

func (f *follower) release(addr netip.Addr) (emptied bool) {
	f.update(func(s *state, now time.Time) { emptied = s.removed(addr, now) })
	return emptied
}

// cutFolder returns the part of path that lies below dir.
func cutFolder(path, dir string) (below string, ok bool) {
	if below, ok = strings.CutPrefix(path, dir); !ok || below == "" || !os.IsPathSeparator(below[0]) {
		return "", false
	}
	return below[1:], true
}
