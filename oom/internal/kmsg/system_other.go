//go:build !linux

package kmsg

import (
	"errors"
	"fmt"
	"time"
)

var errNotLinux = fmt.Errorf("only Linux has this kernel log: %w", errors.ErrUnsupported)

// Open fails on this system.
func Open(string) (*Poller, error) { return nil, errNotLinux }

// Poll fails on this system.
func Poll(time.Duration) (*Poller, error) { return nil, errNotLinux }
