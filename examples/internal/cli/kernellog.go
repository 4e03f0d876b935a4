package cli

import (
	"flag"
	"fmt"
	"time"

	"github.com/nodekit/nodekit/oom"
)

// A KernelLog is a way to read the kernel's log: device, poll or none.
type KernelLog string

// KernelLogFlag defines the flag -kernel-log.
func KernelLogFlag() *KernelLog {
	return (*KernelLog)(flag.String("kernel-log", "none",
		"`how` to read this machine's kernel log: device (needs a privileged pod), poll (needs CAP_SYSLOG) or none"))
}

// Open returns the log, which is nil for none.
func (how KernelLog) Open() (oom.KernelLog, error) {
	switch how {
	case "device":
		return oom.OpenKernelLog("/dev/kmsg")
	case "poll":
		return oom.PollKernelLog(250 * time.Millisecond)
	case "none":
		return nil, nil
	}
	return nil, fmt.Errorf("-kernel-log is %q: it must be device, poll or none", how)
}
