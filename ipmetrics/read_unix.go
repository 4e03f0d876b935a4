//go:build unix

package ipmetrics

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// readStart reads the start of a regular file into buf. The file is in folder, or
// if that is nil, name is its path.
//
// It takes three system calls where package os needs three times as many. Should
// a FIFO or a link have taken the file's place, it fails at once.
func readStart(folder *os.File, name string, buf []byte) (int, error) {
	at := unix.AT_FDCWD
	if folder != nil {
		at = int(folder.Fd())
	}
	for {
		var n int
		fd, err := unix.Openat(at, name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
		if err == nil {
			n, err = unix.Pread(fd, buf, 0)
			_ = unix.Close(fd) // nothing was written
		}
		if !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
