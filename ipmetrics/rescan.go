package ipmetrics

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
	reasonEmptied               // the last address went, so the markers matter
	reasonChmod                 // the mode or times of the folder, or of one above it, changed
	reasonFolder                // the folder, or one above it, came, went or changed
	reasonOverflow              // the kernel dropped events
	reasonWatchError            // the watch failed in another way
)

var reasonNames = [...]string{"start", "periodic", "poll", "emptied", "chmod", "folder", "overflow", "watch_error"}

func (r scanReason) losesEvents() bool { return r >= reasonFolder }

// A gap says what we know of the time between two scans.
type gap int

const (
	gapLost    gap = iota // anything may have happened, at any time
	gapWatched            // each change has an event, though it may still be queued
	gapPolled             // changes happened within one period
)

type scanResult struct {
	listing
	reason    scanReason
	sinceLast gap
	failed    bool // the folder is there, but could not be listed
	watching  bool
}

// scanned makes the ledger equal to what a scan found.
func (s *state) scanned(result scanResult, now time.Time) {
	s.scans[result.reason]++
	s.readErrors += uint64(len(result.failures))
	s.synced, s.present, s.watching, s.asOf = !result.failed, result.folder != nil, result.watching, now
	if result.sinceLast == gapLost {
		s.reuse[ipv4].forget()
		s.reuse[ipv6].forget()
	}
	if result.failed {
		s.readErrors++
		return
	}

	if result.reason == reasonEmptied && result.sinceLast == gapWatched {
		// Only the markers: these scans can be frequent, and the files that come and go
		// between two would be counted again when their events arrive.
		s.lastReserved = result.lastReserved
		s.checkPrimary()
		return
	}
	s.goodScans++
	if s.goodScans == 1 {
		s.ledger = newLedger(len(result.files))
	}
	for _, found := range result.files {
		s.reconcile(found.addr, found.content, result.sinceLast, now).scan = s.goodScans
	}
	s.releaseUnscanned(result.sinceLast, now)
	s.lastReserved = result.lastReserved
	s.checkPrimary()
	if s.goodScans == 1 {
		s.allocations, s.releases = [2]uint64{}, [2]uint64{} // these were there before us
	}
}

func (s *state) reconcile(addr netip.Addr, c content, sinceLast gap, now time.Time) *file {
	f := s.files[addr]
	if f == nil {
		if sinceLast == gapPolled {
			s.reuse[familyOf(addr)].allocated(addr, now)
		}
		return s.allocate(addr, c, now)
	}
	// A new owner means a release and an allocation, an unknown time apart.
	if sinceLast != gapWatched && f.hasOwner() && c.hasOwner() && f.owner != c.owner {
		s.release(addr, f, now)
		return s.allocate(addr, c, now)
	}
	s.rewrite(addr, f, c, now)
	return f
}

func (s *state) releaseUnscanned(sinceLast gap, now time.Time) {
	for addr, f := range s.files {
		if f.scan == s.goodScans {
			continue
		}
		if sinceLast == gapPolled {
			s.reuse[familyOf(addr)].released(addr, now)
		}
		s.release(addr, f, now)
	}
}
