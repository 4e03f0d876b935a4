package ipmetrics

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"
)

// A listing is a network's folder as one scan found it.
type listing struct {
	folder fs.FileInfo // nil if it is missing
	files  []addressFile
	// lastReserved holds the addresses that the markers name. They tell which
	// network this is while no address is in use.
	lastReserved []netip.Addr
	failures     []error // one for each unreadable file
}

type addressFile struct {
	addr netip.Addr
	content
}

// list returns a folder's identity and entries, or neither if it is missing.
func list(dir string) (fs.FileInfo, []fs.DirEntry, error) {
	folder, err := os.Stat(dir)
	var entries []fs.DirEntry
	if err == nil {
		entries, err = os.ReadDir(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	return folder, entries, err
}

// readFiles reads those of a folder's entries that are host-local's.
func (l *listing) readFiles(dir string, entries []fs.DirEntry) {
	dir += string(os.PathSeparator)
	l.files = make([]addressFile, 0, len(entries))
	for _, entry := range entries {
		if addr, ok := parseName(entry.Name()); ok {
			l.readAddress(addr, dir+entry.Name(), entry.Type())
		} else if strings.HasPrefix(entry.Name(), markerPrefix) {
			l.readMarker(dir+entry.Name(), entry.Type())
		}
	}
}

func (l *listing) readAddress(addr netip.Addr, path string, mode fs.FileMode) {
	owner, err := readOwner(path, mode)
	if errors.Is(err, fs.ErrNotExist) {
		return // released during the scan
	}
	if err != nil {
		l.failures = append(l.failures, err)
	}
	l.files = append(l.files, addressFile{addr, content{owner, err != nil}})
}

// readMarker passes over a marker that it cannot use, as host-local does.
func (l *listing) readMarker(path string, mode fs.FileMode) {
	text, _ := readOwner(path, mode)
	if addr, err := netip.ParseAddr(text.ContainerID); err == nil {
		l.lastReserved = append(l.lastReserved, addr)
	}
}
