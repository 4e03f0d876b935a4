//go:build unix

package hostlocal

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// readStart reads the start of a regular file into buf, and says when the file was
// written. The file is in folder, or if that is nil, name is its path.
//
// It takes four system calls, where package os needs ten. If a FIFO or a link has
// taken the file's place, it fails at once.
func readStart(folder *os.File, name string, buf []byte) (n int, modified time.Time, err error) {
	at := unix.AT_FDCWD
	if folder != nil {
		at = int(folder.Fd())
	}
	for {
		var stat unix.Stat_t
		fd, err := unix.Openat(at, name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
		if err == nil {
			if n, err = unix.Pread(fd, buf, 0); err == nil {
				err = unix.Fstat(fd, &stat)
			}
			_ = unix.Close(fd) // nothing was written
		}
		if !errors.Is(err, unix.EINTR) {
			return n, time.Unix(stat.Mtim.Unix()), err
		}
	}
}
