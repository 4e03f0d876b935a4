package cniconf

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const (
	// maxLinks is the number of links that Linux follows in one path.
	maxLinks = 40
	// maxFileSize is hundreds of times the size of a real configuration.
	maxFileSize = 1 << 20
)

// A Root is the folder under which the node's paths are mounted. The empty Root is
// that of a process on the node itself.
type Root string

// Resolve returns the path by which this process reaches one of the node's. It follows
// links as the node would, so /var/run -> /run stays inside the Root; os.Root refuses
// such a link. The path need not exist.
func (r Root) Resolve(nodePath string) (string, error) {
	if r == "" {
		return filepath.Clean(nodePath), nil
	}
	resolved, rest := "/", strings.Split(filepath.ToSlash(nodePath), "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0]) // ".." cannot climb above "/"
		rest = rest[1:]
		target, err := os.Readlink(filepath.Join(string(r), next))
		if err != nil { // not a link, or not there
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s: too many levels of symbolic links", nodePath)
		}
		if target = filepath.ToSlash(target); path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return filepath.Join(string(r), resolved), nil
}

func (r Root) stat(nodePath string) (fs.FileInfo, error) {
	name, err := r.Resolve(nodePath)
	if err != nil {
		return nil, err
	}
	return os.Stat(name)
}

// readFile reads a regular file of the node's, and says when it was written.
func (r Root) readFile(nodePath string) (data []byte, modified time.Time, err error) {
	name, err := r.Resolve(nodePath)
	if err != nil {
		return nil, modified, err
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, modified, err
	}
	if !info.Mode().IsRegular() { // opening a FIFO would wait for ever
		return nil, modified, errors.New("not a regular file")
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, modified, err
	}
	defer func() { _ = file.Close() }() // nothing was written
	if data, err = io.ReadAll(io.LimitReader(file, maxFileSize+1)); len(data) > maxFileSize {
		return nil, modified, errors.New("larger than 1 MiB")
	}
	return data, info.ModTime(), err
}
