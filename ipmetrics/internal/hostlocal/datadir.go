package hostlocal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Networks returns the sorted names of the folders in host-local's dataDir.
func Networks(dataDir string) ([]string, error) {
	entries, err := os.ReadDir(dataDir)
	if err != nil {
		return nil, err
	}
	names := subfolders(dataDir, entries)
	if len(names) == 0 && slices.ContainsFunc(entries, isPluginFile) {
		return nil, fmt.Errorf("%q is one network's folder: give the folder above it", dataDir)
	}
	return names, nil
}

// HasAllocated reports whether dir is a folder from which host-local has given an
// address. It reads no more of the folder than it must.
func HasAllocated(dir string) bool {
	folder, err := openFolder(dir)
	if err != nil {
		return false
	}
	defer func() { _ = folder.Close() }() // nothing was written
	for {
		entries, err := folder.ReadDir(64)
		if found := slices.ContainsFunc(entries, showsAllocation); found || err != nil {
			return found
		}
	}
}

// CheckFolder returns an error if dir cannot be one network's folder. It may be missing.
func CheckFolder(dir string) error {
	if info, err := os.Lstat(filepath.Join(dir, lockName)); err == nil && !info.IsDir() {
		return nil // the usual case, which needs no listing
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if slices.ContainsFunc(entries, isPluginFile) {
		return nil
	}
	if networks := subfolders(dir, entries); len(networks) > 0 {
		return fmt.Errorf("%q holds the networks %q: give the folder of one of them", dir, networks)
	}
	return nil
}

func subfolders(dir string, entries []fs.DirEntry) (names []string) {
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name())) // follows a link
		if err == nil && info.IsDir() && entry.Name() != "lost+found" {
			names = append(names, entry.Name())
		}
	}
	return names
}
