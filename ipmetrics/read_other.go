//go:build !unix

package ipmetrics

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// readStart reads the start of a regular file into buf. On Windows a file from
// os.Open cannot be deleted, so host-local would fail to release the address. One
// from an os.Root can.
func readStart(path string, buf []byte) (int, error) {
	file, err := os.OpenInRoot(filepath.Split(path))
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	n, err := file.ReadAt(buf, 0)
	if errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}
