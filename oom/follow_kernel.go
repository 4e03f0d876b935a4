package oom

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

const (
	// checkEvery is how often we look at the kills that wait, while there are any.
	checkEvery = 500 * time.Millisecond
	// retryAfter follows a read that failed.
	retryAfter = time.Second
	// backlogTime is what we allow for the backlog of a log that cannot say where it ends.
	backlogTime = time.Second
)

// An idleNotifier is a KernelLog of ours, which says when it has given all it has.
type idleNotifier interface{ OnIdle(func()) }

// A kernelFollower reads the kernel's log for one call of Run.
type kernelFollower struct {
	*Observer
	pods   checker
	synced func()

	lastErr               atomic.Pointer[error] // of the latest Read, if that failed
	readLogs, overrunLogs errlog.Limiter
}

// Err is nil while the log can be read.
func (f *kernelFollower) Err() error {
	if err := f.lastErr.Load(); err != nil {
		return *err
	}
	return nil
}

// follow reads until ctx ends, and closes the log. It fails if the first read is denied.
func (f *kernelFollower) follow(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer stop()

	if log, ok := f.kernel.(idleNotifier); ok {
		endBacklog := sync.OnceFunc(func() {
			f.endBacklog()
			f.synced()
		})
		log.OnIdle(func() {
			f.setErr(nil)
			endBacklog()
		})
	} else {
		backlogEnds := f.clock.Now().Add(backlogTime)
		helpers.Go(func() {
			if clock.SleepUntil(ctx, f.clock, backlogEnds) == nil {
				f.endBacklog()
			}
		})
		f.synced()
	}
	helpers.Go(func() { f.expireWaits(ctx) })
	helpers.Go(func() {
		<-ctx.Done()
		_ = f.kernel.Close() // we have only read, so a failure loses nothing
	})
	return f.read(ctx)
}

func (f *kernelFollower) read(ctx context.Context) error {
	var parser kmsg.Parser
	buffer := make([]byte, 64<<10)
	for hasRead := false; ctx.Err() == nil; {
		n, err := f.kernel.Read(buffer)
		if n > 0 {
			hasRead = true
			f.setErr(nil)
			f.takeKills(parser.Parse(nil, buffer[:n]))
		}
		switch {
		case err == nil, ctx.Err() != nil:
		case errors.Is(err, kmsg.ErrOverrun):
			parser.Reset()
			f.takeOverrun(err)
		case errors.Is(err, fs.ErrPermission) && !hasRead:
			return f.describe(err)
		default:
			retryAt := f.clock.Now().Add(retryAfter)
			ended := errors.Is(err, io.EOF) // a file in place of the device has been read in full
			if ended {
				f.endBacklog()
			}
			if f.setErr(f.describe(err)); ended {
				f.synced()
			}
			_ = clock.SleepUntil(ctx, f.clock, retryAt) // the loop ends if ctx has
		}
	}
	return nil
}

func (f *kernelFollower) describe(err error) error {
	_, ours := f.kernel.(idleNotifier)
	switch {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the kernel's log has ended, which /dev/kmsg never does: %w", err)
	case errors.Is(err, fs.ErrPermission) && !ours: // ours name the privilege themselves
		return fmt.Errorf("the kernel's log: %w: it needs CAP_SYSLOG, and /dev/kmsg in a pod needs privileged: true", err)
	}
	return fmt.Errorf("the kernel's log: %w", err)
}

func (f *kernelFollower) takeKills(kills []kmsg.Kill) {
	if len(kills) == 0 {
		return
	}
	timed := make([]timedKill, len(kills))
	for i, kill := range kills {
		timed[i] = timedKill{kill, f.kernel.Time(kill.Stamp)}
	}
	f.track(func(now time.Time) (found findings) {
		f.tracker.seeLogKills(timed, now, &found)
		return found
	})
}

func (f *kernelFollower) endBacklog() {
	f.changeMerger(func(m *merger, _ time.Time) { m.log.readingBacklog = false })
}

var errOverrun = errors.New("the kernel overwrote part of its log before it was read")

func (f *kernelFollower) takeOverrun(err error) {
	f.metrics.countOverrun()
	f.overrunLogs.Error(f.log(), f.clock.Now(), errOverrun, "OOM observer may have missed kills")
	if errors.Is(err, kmsg.ErrKillMissed) {
		f.changeMerger(func(m *merger, now time.Time) { m.log.addUnattributed(now) })
	}
}

// setErr takes the outcome of a read.
func (f *kernelFollower) setErr(err error) {
	if err == nil {
		if f.lastErr.Swap(nil) != nil {
			f.readLogs.Recovered(f.log(), "OOM observer can read the kernel's log again")
		}
		return
	}
	f.readLogs.Error(f.log(), f.clock.Now(), err, "OOM observer cannot read the kernel's log, and will retry")
	f.lastErr.Store(new(err))
}

// expireWaits ends the waits that have had their time. It sleeps while there are none.
func (f *kernelFollower) expireWaits(ctx context.Context) {
	for {
		select {
		case <-f.waiting:
		case <-ctx.Done():
			return
		}
		var checkAt time.Time
		podsCurrent := f.pods.Err() == nil
		f.track(func(now time.Time) (found findings) { // this signals again if kills still wait
			f.tracker.merger.expire(now, podsCurrent, &found)
			checkAt = now.Add(checkEvery)
			return found
		})
		if clock.SleepUntil(ctx, f.clock, checkAt) != nil {
			return
		}
	}
}

// flush ends every wait, when the sources have stopped.
func (f *kernelFollower) flush() {
	f.track(func(time.Time) (found findings) {
		f.tracker.merger.settle(doneWaiting, &found)
		return found
	})
}
