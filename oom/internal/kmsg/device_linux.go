package kmsg

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Device is an open /dev/kmsg. Close may be called at any time, and the other
// methods from one goroutine.
type Device struct {
	stampClock
	file   *os.File
	conn   syscall.RawConn
	onIdle func()

	// These tell whether an overrun has cost a kill, and not only other records.
	kills     func() (uint64, bool) // as in a System
	killsRead uint64                // what that returns if we have read them all
	inStep    bool                  // killsRead was set at the end of the log, with no overrun since

	// These pass one Read's arguments and results to and from tryRead. A closure in
	// their place would allocate for each record.
	tryReadFunc func(fd uintptr) bool
	buffer      []byte
	n           int
	err         error
	waited      bool
}

// Open opens the device at path. Reading begins with the oldest record that it has.
func Open(path string) (*Device, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, explain(err)
	}
	conn, err := file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	d := &Device{file: file, conn: conn, onIdle: func() {}, kills: kernelKills}
	d.uptime, d.openedAt, d.tryReadFunc = uptime, uptime(), d.tryRead
	return d, nil
}

// explain names the privilege. A container that lacks it has no such device at all.
func explain(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: in a pod it needs the user root and privileged: true, and elsewhere CAP_SYSLOG; "+
			"PollKernelLog needs only CAP_SYSLOG in a pod too", err)
	}
	return err
}

// OnIdle has Read call f whenever it has returned all there is, before it waits.
func (d *Device) OnIdle(f func()) { d.onIdle = f }

// Read waits for a record. The device refuses a buffer that is too small for it.
func (d *Device) Read(buffer []byte) (int, error) {
	d.buffer, d.waited = buffer, false
	switch err := d.conn.Read(d.tryReadFunc); {
	case err != nil:
		return 0, &fs.PathError{Op: "read", Path: d.file.Name(), Err: err}
	case errors.Is(d.err, ErrOverrun):
		return 0, &fs.PathError{Op: "read", Path: d.file.Name(), Err: d.overrun()}
	case d.err != nil:
		return 0, explain(&fs.PathError{Op: "read", Path: d.file.Name(), Err: d.err})
	case d.n == 0 && len(buffer) > 0:
		d.live = true
		return 0, io.EOF
	}
	line, _, _ := bytes.Cut(buffer[:d.n], []byte("\n"))
	if r, ok := parseRecord(line); ok {
		d.takeRecord(r)
	}
	return d.n, nil
}

func (d *Device) takeRecord(r record) {
	if d.waited {
		d.sawNew(r.stamp, d.uptime())
	} else {
		d.saw(r.stamp)
	}
	if r.countsAsKill() {
		d.killsRead++
	}
}

// overrun returns the error for records that were overwritten.
func (d *Device) overrun() error {
	count, _ := d.kills()
	missed := d.inStep && count > d.killsRead
	if d.inStep = false; missed {
		return ErrKillMissed
	}
	return ErrOverrun
}

// tryRead reports false if the caller must wait until the device is readable.
func (d *Device) tryRead(fd uintptr) bool {
	if d.n, d.err = unix.Read(int(fd), d.buffer); !errors.Is(d.err, unix.EAGAIN) {
		return true
	}
	d.waited, d.live = true, true
	if !d.inStep {
		d.killsRead, _ = d.kills()
		d.inStep = true
	}
	d.onIdle()
	return false
}

// Close ends a Read that waits.
func (d *Device) Close() error { return d.file.Close() }
