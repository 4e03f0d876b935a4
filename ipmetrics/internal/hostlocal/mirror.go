package hostlocal

import "net/netip"

// A continuity says what we know of the time between a scan and the one before.
type continuity int

const (
	unseen  continuity = iota // anything may have happened, at any time
	polled                    // changes happened within one period of polling
	delayed                   // as polled, but this poll came late
	watched                   // each change has an event, though it may still be in the queue
)

// A mirror is our copy of the folder. Each method makes it equal to what a scan or an
// event has shown, and appends the differences to changes. It does no I/O.
type mirror struct {
	files   map[netip.Addr]mirroredFile
	markers map[string]Marker // by file name
	scans   uint64
	changes []Change

	// disputed holds the addresses that a scan found to have come or gone, and whose
	// event has yet to arrive. If a scan applied those changes, their events would
	// apply them a second time.
	disputed map[netip.Addr]struct{}
}

type mirroredFile struct {
	Content
	scan uint64 // the last scan that found it
}

// scanned takes the result of a scan.
func (m *mirror) scanned(found listing, since continuity) {
	if m.scans++; m.scans == 1 {
		m.files = make(map[netip.Addr]mirroredFile, len(found.files))
		m.changes = make([]Change, 0, len(found.files))
	}
	m.disputed = map[netip.Addr]struct{}{}
	for _, file := range found.files {
		m.reconcile(file, since)
	}
	for addr, file := range m.files {
		switch {
		case file.scan == m.scans:
		case since == watched:
			m.disputed[addr] = struct{}{}
		default:
			m.removed(addr, since == polled)
		}
	}
	previous := m.markers
	m.markers = make(map[string]Marker, len(found.markers))
	for name, marker := range found.markers {
		m.markerWritten(name, previous[name])
		m.markerWritten(name, marker)
	}
}

func (m *mirror) reconcile(file addressFile, since continuity) {
	old, known := m.files[file.addr]
	change := Change{Kind: Allocated, Addr: file.addr, Content: file.Content, Modified: file.modified}
	switch {
	case !known && since == watched:
		m.disputed[file.addr] = struct{}{}
	case !known:
		if change.Timed = since == polled; m.scans == 1 {
			change.Kind = Found
		}
		m.put(change)
	case since != watched && old.HasOwner() && file.HasOwner() && old.Owner != file.Owner:
		// A new owner means a release and an allocation, an unknown time apart.
		m.removed(file.addr, false)
		m.put(change)
	default:
		m.rewritten(file.addr, file.Content)
	}
}

// created takes the event of a new file. A rename can put one in the place of another.
func (m *mirror) created(addr netip.Addr, content Content, timed bool) {
	delete(m.disputed, addr)
	if _, known := m.files[addr]; known {
		m.rewritten(addr, content)
	} else {
		m.put(Change{Kind: Allocated, Addr: addr, Content: content, Timed: timed})
	}
}

// rewritten takes the present content of a file.
func (m *mirror) rewritten(addr netip.Addr, content Content) {
	if old, known := m.files[addr]; known && old.Content != content {
		m.put(Change{Kind: Rewritten, Addr: addr, Content: content})
	} else if known {
		m.files[addr] = mirroredFile{content, m.scans}
	}
}

// removed takes the news that a file is gone.
func (m *mirror) removed(addr netip.Addr, timed bool) {
	delete(m.disputed, addr)
	if _, known := m.files[addr]; known {
		delete(m.files, addr)
		m.changes = append(m.changes, Change{Kind: Released, Addr: addr, Timed: timed})
	}
}

func (m *mirror) put(change Change) {
	m.files[change.Addr] = mirroredFile{change.Content, m.scans}
	m.changes = append(m.changes, change)
}

// markerWritten keeps the old marker if the new one has no address, since host-local
// empties the file before it writes it.
func (m *mirror) markerWritten(name string, marker Marker) {
	if marker.Addr.IsValid() {
		m.markers[name] = marker
	}
}
