package oom

import (
	"slices"
	"time"
)

// maxBlindSpots is the most that are remembered. Only the last minute's are needed.
const maxBlindSpots = 256

// blindSpots has the times at which the kernel's log may have failed to show us a kill
// with its container.
type blindSpots struct {
	unattributed []time.Time // kills with no report, oldest first
	overrunAt    time.Time   // records from any time before this may be lost
	unreadable   bool
}

func (b *blindSpots) addUnattributed(at time.Time) {
	if n := len(b.unattributed); n > 0 && at.Sub(b.unattributed[n-1]).Abs() < endMargin/4 {
		return // one time stands for a burst
	}
	if len(b.unattributed) == maxBlindSpots {
		b.unattributed = slices.Delete(b.unattributed, 0, 1)
	}
	b.unattributed = append(b.unattributed, at)
}

// mayHide reports whether a container that ended at that time can have died of a kill
// that we have not seen.
func (b *blindSpots) mayHide(finishedAt time.Time) bool {
	return b.unreadable || finishedAt.Before(b.overrunAt) ||
		slices.ContainsFunc(b.unattributed, func(at time.Time) bool { return at.Sub(finishedAt).Abs() <= endMargin })
}
