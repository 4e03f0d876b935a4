package hostlocal

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"time"
)

// A listing is a network's folder as one scan found it.
type listing struct {
	folder   fs.FileInfo // nil if it is missing
	files    []addressFile
	markers  map[string]Marker // by file name
	failures []error           // one for each unreadable file
	isStore  bool              // host-local has made a file here
}

type addressFile struct {
	addr netip.Addr
	Content
	modified time.Time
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

// openFolder refuses a FIFO, for which a plain Open would wait.
func openFolder(dir string) (*os.File, error) { return os.Open(dir + string(os.PathSeparator)) }

func (l *listing) read(dir string) error {
	folder, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }() // nothing was written
	entries, err := folder.ReadDir(-1)
	if err != nil {
		return err
	}
	l.isStore = slices.ContainsFunc(entries, isPluginFile)
	l.files, l.markers = make([]addressFile, 0, len(entries)), map[string]Marker{}
	for _, entry := range entries {
		if addr, ok := parseName(entry.Name()); ok {
			l.readAddress(addr, folder, entry)
		} else if isMarker(entry.Name()) {
			l.markers[entry.Name()] = readMarker(folder, entry.Name(), entry.Type())
		}
	}
	return nil
}

func (l *listing) readAddress(addr netip.Addr, folder *os.File, entry fs.DirEntry) {
	owner, modified, err := readOwner(folder, entry.Name(), entry.Type())
	if errors.Is(err, fs.ErrNotExist) {
		return // released during the scan
	}
	if err != nil {
		l.failures = append(l.failures, err)
		if info, err := entry.Info(); err == nil { // this needs no permission on the file
			modified = info.ModTime()
		}
	}
	l.files = append(l.files, addressFile{addr, Content{owner, err != nil}, modified})
}

// isPluginFile reports whether entry is one that host-local makes.
func isPluginFile(entry fs.DirEntry) bool {
	return showsAllocation(entry) || entry.Name() == lockName && !entry.IsDir()
}

// showsAllocation reports whether entry is the file of an address, or a marker.
func showsAllocation(entry fs.DirEntry) bool {
	_, isAddress := parseName(entry.Name())
	return !entry.IsDir() && (isAddress || isMarker(entry.Name()))
}
