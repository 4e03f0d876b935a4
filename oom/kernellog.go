package oom

import (
	"fmt"
	"io"
	"time"

	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

// A KernelLog is the log of the node's kernel, for [Options.Kernel].
type KernelLog interface {
	// Read gives records in the format of /dev/kmsg, from the oldest that the kernel
	// has, and waits for more. It returns syscall.EPIPE where records were lost. Close
	// ends a Read that waits.
	io.ReadCloser
	// Time returns the wall time of a record's stamp.
	Time(sinceBoot time.Duration) time.Time
}

// OpenKernelLog opens the log's device, which is usually "/dev/kmsg". It shows each kill
// at once. In a pod it needs the user root and privileged: true.
func OpenKernelLog(path string) (KernelLog, error) {
	log, err := kmsg.Open(path)
	if err != nil {
		return nil, fmt.Errorf("oom: opening the kernel's log: %w", err)
	}
	return log, nil
}

// PollKernelLog reads the same log through syslog(2), and gives the same records. In a
// pod it needs the user root and CAP_SYSLOG. It takes nothing from the log's other readers.
//
// At each interval it looks at the count of kills in /proc/vmstat, and reads the log only
// if that has risen. An interval of a second or less keeps the records' times accurate.
func PollKernelLog(every time.Duration) (KernelLog, error) {
	if every <= 0 {
		return nil, fmt.Errorf("oom: every is %v: it must be positive", every)
	}
	log, err := kmsg.Poll(every)
	if err != nil {
		return nil, fmt.Errorf("oom: %w", err)
	}
	return log, nil
}
