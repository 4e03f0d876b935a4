//go:build unix

package ipmetrics

import (
	"errors"
	"syscall"
)

// readStart reads the start of a regular file into buf, in three system calls
// where package os needs twice as many. Should a FIFO or a link have taken the
// file's place, it fails at once.
func readStart(path string, buf []byte) (int, error) {
	for {
		var n int
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
		if err == nil {
			n, err = syscall.Pread(fd, buf, 0)
			_ = syscall.Close(fd) // nothing was written
		}
		if !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}
