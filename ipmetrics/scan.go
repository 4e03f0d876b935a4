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
	// isNetwork is true if host-local has made a file here. If not, networks holds
	// those that are in the folder.
	isNetwork bool
	networks  []string
}

type addressFile struct {
	addr netip.Addr
	content
}

// scanFolder reads a network's folder. A missing one is empty.
func scanFolder(dir string) (l listing, err error) {
	if l.folder, err = os.Stat(dir); err == nil {
		err = l.read(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return listing{}, nil
	}
	return l, err
}

func (l *listing) read(dir string) error {
	folder, err := os.Open(dir + string(os.PathSeparator)) // so that a FIFO is refused, not waited for
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }() // nothing was written
	entries, err := folder.ReadDir(-1)
	if err != nil {
		return err
	}
	if l.isNetwork = isNetwork(entries); !l.isNetwork {
		l.networks = subfolders(dir, entries)
	}
	l.files = make([]addressFile, 0, len(entries))
	for _, entry := range entries {
		if addr, ok := parseName(entry.Name()); ok {
			l.readAddress(addr, folder, entry)
		} else if strings.HasPrefix(entry.Name(), markerPrefix) {
			l.readMarker(folder, entry)
		}
	}
	return nil
}

func (l *listing) readAddress(addr netip.Addr, folder *os.File, entry fs.DirEntry) {
	owner, err := readOwner(folder, entry.Name(), entry.Type())
	if errors.Is(err, fs.ErrNotExist) {
		return // released during the scan
	}
	if err != nil {
		l.failures = append(l.failures, err)
	}
	l.files = append(l.files, addressFile{addr, content{owner, err != nil}})
}

// readMarker passes over a marker that it cannot use, as host-local does.
func (l *listing) readMarker(folder *os.File, entry fs.DirEntry) {
	text, _ := readOwner(folder, entry.Name(), entry.Type())
	if addr, err := netip.ParseAddr(text.ContainerID); err == nil {
		l.lastReserved = append(l.lastReserved, addr)
	}
}
