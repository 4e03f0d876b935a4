//go:build !unix

package ipmetrics

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// readStart reads the start of a regular file into buf. The file is in folder, or
// if that is nil, name is its path.
//
// On Windows a file from os.Open cannot be deleted, so host-local would fail to
// release the address. One from an os.Root can.
func readStart(folder *os.File, name string, buf []byte) (int, error) {
	if folder != nil {
		name = filepath.Join(folder.Name(), name)
	}
	file, err := os.OpenInRoot(filepath.Split(name))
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
