//go:build unix

package bench

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns what this process has used so far.
func CPUTime(b *testing.B) time.Duration {
	b.Helper()
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now); err != nil {
		b.Fatal(err)
	}
	return time.Duration(now.Nano())
}
