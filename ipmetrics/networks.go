package ipmetrics

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Networks returns the sorted names of the networks in host-local's dataDir,
// which is usually /var/lib/cni/networks. Each is a folder there, for [New].
//
// host-local makes both folders when it first allocates. Until then the error is
// an [fs.ErrNotExist].
func Networks(dataDir string) ([]string, error) {
	entries, err := os.ReadDir(dataDir)
	if err != nil {
		return nil, fmt.Errorf("ipmetrics: %w", err)
	}
	names := subfolders(dataDir, entries)
	if len(names) == 0 && isNetwork(entries) {
		return nil, fmt.Errorf("ipmetrics: %q is one network's folder: give the folder above it", dataDir)
	}
	return names, nil
}

// checkFolder returns an error if dir cannot be one network's folder.
func checkFolder(dir string) error {
	if info, err := os.Lstat(filepath.Join(dir, lockName)); err == nil && !info.IsDir() {
		return nil // the usual case, which needs no scan
	}
	found, err := scanFolder(dir)
	if err != nil {
		return fmt.Errorf("ipmetrics: %w", err)
	}
	if len(found.networks) > 0 {
		return holdsNetworks(dir, found.networks)
	}
	return nil
}

func holdsNetworks(dir string, networks []string) error {
	return fmt.Errorf("ipmetrics: %q holds the networks %q: give the folder of one of them", dir, networks)
}

// isNetwork reports whether host-local has made one of a folder's entries.
func isNetwork(entries []fs.DirEntry) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		name := entry.Name()
		_, isAddress := parseName(name)
		return !entry.IsDir() && (isAddress || name == lockName || strings.HasPrefix(name, markerPrefix))
	})
}

func subfolders(dir string, entries []fs.DirEntry) (names []string) {
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name())) // follows a link
		if err == nil && info.IsDir() && entry.Name() != "lost+found" {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	return names
}
