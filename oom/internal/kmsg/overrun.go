package kmsg

import (
	"fmt"
	"syscall"
)

// ErrOverrun is what a Read returns, once, when records were overwritten before they
// were read. It is the error that /dev/kmsg gives.
const ErrOverrun = syscall.EPIPE

// ErrKillMissed is an ErrOverrun at which the kernel had counted more kills than were read.
var ErrKillMissed = fmt.Errorf("%w, and a kill had not been read", ErrOverrun)
