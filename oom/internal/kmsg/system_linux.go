package kmsg

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Poll returns a Poller of this machine's log.
func Poll(every time.Duration) (*Poller, error) {
	return NewPoller(System{
		ReadAll: func() ([]byte, error) { return readAll(unix.Klogctl) },
		Kills:   kernelKills,
		Uptime:  uptime,
	}, every)
}

func readAll(klogctl func(action int, buffer []byte) (int, error)) ([]byte, error) {
	var log []byte
	size, err := klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil)
	if err == nil {
		log = make([]byte, 2*size) // the size leaves out the prefix of each line
		size, err = klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: it needs CAP_SYSLOG, and in a container also the user root", err)
	} else if err != nil {
		return nil, err
	}
	return log[:size], nil
}

func kernelKills() (uint64, bool) { return killsIn("/proc/vmstat") }

// killsIn reads a counter that Linux has had since 4.13.
func killsIn(vmstat string) (uint64, bool) {
	counters, err := os.ReadFile(vmstat)
	_, text, _ := bytes.Cut(counters, []byte("\noom_kill "))
	count, _, ok := cutNumber(text)
	return uint64(count), ok && err == nil
}

// uptime reads the clock that NTP does not steer, as it does not steer the stamps.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC_RAW, &now) // every kernel that Go runs on has it
	return time.Duration(now.Nano())
}
