//go:build linux

package kmsg

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodekit/nodekit/internal/testkit"
)

// These tests use a named pipe and a fake system call, never the machine's own log.

// openPipe returns a Device whose machine has been up for an hour, and its other end.
func openPipe(t *testing.T) (device *Device, write func(stamp time.Duration), idle <-chan struct{}) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kmsg")
	testkit.Check(t, unix.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, pipe.Close()) })
	device, err = Open(path)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = device.Close() }) // a test may have closed it
	device.uptime, device.openedAt = func() time.Duration { return time.Hour }, time.Hour-time.Minute
	idles := make(chan struct{}, 1)
	device.OnIdle(func() {
		select {
		case idles <- struct{}{}:
		default:
		}
	})
	return device, func(stamp time.Duration) {
		if _, err := fmt.Fprintf(pipe, "6,1,%d,-;text\n", stamp.Microseconds()); err != nil {
			t.Error(err)
		}
	}, idles
}

func TestCloseEndsAReadThatWaits(t *testing.T) {
	device, _, idle := openPipe(t)
	var closed atomic.Bool
	go func() {
		<-idle
		closed.Store(true)
		_ = device.Close() // the Read below shows whether it worked
	}()
	if _, err := device.Read(make([]byte, 100)); err == nil || !closed.Load() {
		t.Errorf("Read returned %v, closed: %v", err, closed.Load())
	}
}

func TestADeviceCorrectsForStampsThatDrift(t *testing.T) {
	device, write, idle := openPipe(t)
	for _, step := range []struct {
		what           string
		waits          bool
		stamp, wantAge time.Duration
	}{
		{"the backlog", false, 10 * time.Minute, 50 * time.Minute},
		{"a backlog from the future", false, 70 * time.Minute, time.Minute},
		{"the next in that backlog", false, 70*time.Minute + 500*time.Millisecond, time.Minute - 500*time.Millisecond},
		{"a new record", true, 70*time.Minute + time.Second, 0},
		{"one right behind it", false, 70*time.Minute + 2*time.Second, 0},
		{"a new record that is a little late", true, 70*time.Minute + 1900*time.Millisecond, 100 * time.Millisecond},
		{"stamps that have fallen behind", true, 20 * time.Minute, 0},
	} {
		select {
		case <-idle: // from the last step
		default:
		}
		if step.waits {
			go func() { <-idle; write(step.stamp) }()
		} else {
			write(step.stamp)
		}
		_, err := device.Read(make([]byte, 100))
		testkit.Check(t, err)
		before := time.Now()
		at := device.Time(step.stamp).Add(step.wantAge)
		if after := time.Now(); at.Before(before) || at.After(after) {
			t.Errorf("%s: its age is off by %v", step.what, before.Sub(at))
		}
	}
}

func TestReadingADeviceAllocatesNothing(t *testing.T) {
	device, write, _ := openPipe(t)
	for range 101 {
		write(0)
	}
	buffer := make([]byte, len("6,1,0,-;text\n"))
	if allocs := testing.AllocsPerRun(100, func() { _, _ = device.Read(buffer) }); allocs != 0 {
		t.Errorf("%v allocations a record", allocs)
	}
}

func TestADeviceTellsWhetherAnOverrunCostAKill(t *testing.T) {
	const victim = "Killed process 7 (worker) total-vm:1kB\n"
	device, write, _ := openPipe(t)
	device.OnIdle(func() { write(0) })
	var kills uint64 = 5
	device.kills = func() (uint64, bool) { return kills, true }
	read := func(text string, result error) error {
		device.tryReadFunc = func(uintptr) bool {
			device.n, device.err = copy(device.buffer, text), result
			return true
		}
		_, err := device.Read(make([]byte, 100))
		return err
	}
	readToTheEnd := func() {
		device.tryReadFunc = device.tryRead
		_, err := device.Read(make([]byte, 100))
		testkit.Check(t, err)
	}
	overrun := func(what string, wantMissed bool) {
		if err := read("", unix.EPIPE); !errors.Is(err, ErrOverrun) || errors.Is(err, ErrKillMissed) != wantMissed {
			t.Errorf("%s: got %v", what, err)
		}
	}

	overrun("the kills are from before the backlog", false)
	readToTheEnd()
	kills++
	testkit.Check(t, read("3,1,0,-;"+victim, nil))
	overrun("the kill was read", false)
	readToTheEnd()
	kills++
	testkit.Check(t, read("12,1,0,-;"+victim, nil))
	overrun("only user space named a victim", true)
	overrun("that kill again", false)
}

func TestAFileInPlaceOfTheDeviceEnds(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kmsg")
	testkit.Check(t, os.WriteFile(path, []byte("6,1,0,-;text\n"), 0o600))
	device, err := Open(path)
	testkit.Check(t, err)
	if text, err := io.ReadAll(device); string(text) != "6,1,0,-;text\n" || err != nil {
		t.Errorf("read %q and %v", text, err)
	}
	testkit.Check(t, device.Close())
}

func TestErrorsNameThePrivilege(t *testing.T) {
	_, err := Open(filepath.Join(t.TempDir(), "absent"))
	testkit.ErrorContains(t, err, "absent", "privileged: true")
	testkit.ErrorContains(t, explain(unix.EPERM), "privileged: true", "CAP_SYSLOG")
	_, err = readAll(func(int, []byte) (int, error) { return -1, unix.EPERM })
	testkit.ErrorContains(t, err, "CAP_SYSLOG", "root")
	if !errors.Is(err, fs.ErrPermission) || !errors.Is(explain(unix.EPIPE), ErrOverrun) {
		t.Error("a cause is lost")
	}
}

func TestSyslogIsAskedNothingThatConsumesTheLog(t *testing.T) {
	const text = "<6>[    0.000000] longer than the size that the kernel states\n"
	log, err := readAll(func(action int, buffer []byte) (int, error) {
		switch action {
		case unix.SYSLOG_ACTION_SIZE_BUFFER:
			return len(text) - 10, nil
		case unix.SYSLOG_ACTION_READ_ALL:
			return copy(buffer, text), nil
		}
		return -1, fmt.Errorf("action %d", action)
	})
	if string(log) != text || err != nil {
		t.Errorf("read %q and %v", log, err)
	}
}

func TestTheCountOfKillsIsReadFromVmstat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "vmstat")
	for text, want := range map[string]string{"a 1\nno_oom_kill 3\noom_kill 42\nb 2\n": "42 true", "a 1\n": "0 false"} {
		testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
		if got := fmt.Sprint(killsIn(path)); got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}
