//go:build !unix

package hostlocal

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

// readStart reads the start of a regular file into buf, and says when the file was
// written. The file is in folder, or if that is nil, name is its path.
//
// On Windows a file from os.Open cannot be deleted, so host-local would fail to
// release the address. One from an os.Root can.
func readStart(folder *os.File, name string, buf []byte) (n int, modified time.Time, err error) {
	if folder != nil {
		name = filepath.Join(folder.Name(), name)
	}
	file, err := os.OpenInRoot(filepath.Split(name))
	if err != nil {
		return 0, modified, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	info, err := file.Stat()
	if err != nil {
		return 0, modified, err
	}
	if n, err = file.ReadAt(buf, 0); errors.Is(err, io.EOF) {
		err = nil
	}
	return n, info.ModTime(), err
}
