package hostlocal

import (
	"net/netip"
	"time"
)

// A scanReason says why the whole folder was read.
type scanReason int

const (
	reasonStart      scanReason = iota
	reasonPeriodic              // beside a watch, for changes that raise no event
	reasonPoll                  // instead of a watch
	reasonChmod                 // the mode or times of the folder, or of one above it, changed
	reasonFolder                // the folder, or one above it, came, went or changed
	reasonOverflow              // the kernel dropped events
	reasonWatchError            // the watch failed, or missed a change
	reasonCount
)

func (r scanReason) losesEvents() bool { return r >= reasonFolder }

// ScanCounts counts the scans for each of [ScanReasons].
type ScanCounts [reasonCount]uint64

// ScanReasons returns the name of each reason to read the whole folder.
func ScanReasons() [reasonCount]string {
	return [...]string{"start", "periodic", "poll", "chmod", "folder", "overflow", "watch_error"}
}

// A Status says how well the folder is followed.
type Status struct {
	Synced     bool // the last scan read the folder, or found it missing
	Present    bool // the folder exists
	Watching   bool // changes are seen as they happen, and not by polling
	Scans      ScanCounts
	ReadErrors uint64
}

// A Kind says what has happened to an address's file.
type Kind int

// The kinds of Change. Only a file that was Found or Allocated is Rewritten or Released.
const (
	Found Kind = iota // it was there before the first scan
	Allocated
	Rewritten
	Released
)

// A Change is a change to one address's file.
type Change struct {
	Kind    Kind
	Addr    netip.Addr
	Content Content
	// Timed is true if the change has only just happened. If it is false, nobody knows
	// how long ago that was, and Modified has a new file's own time if it is known.
	Timed    bool
	Modified time.Time
}

// An Update is what was learned from one scan or event. Its slices are valid only
// during the call that delivers it.
type Update struct {
	Status
	// Err says why the folder could not be read. It is nil exactly if Synced is true.
	Err error
	// Gap is true if addresses may have come and gone unseen before this Update.
	Gap     bool
	Changes []Change
	// Markers holds all of the folder's markers, in no order.
	Markers []Marker
}
