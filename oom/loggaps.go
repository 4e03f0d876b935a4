package oom

import (
	"slices"
	"time"
)

// maxUnattributed is the most times that are remembered. Only the last minute's are needed.
const maxUnattributed = 256

// logGaps says which kills the kernel's log may have failed to show us so far.
type logGaps struct {
	readingBacklog bool        // it may still show kills from before the start
	failingSince   time.Time   // zero unless the latest read failed
	overrunAt      time.Time   // records from any time before this may be lost
	unattributed   []time.Time // of kills whose report was left out, oldest first
}

func (g *logGaps) addUnattributed(at time.Time) {
	if n := len(g.unattributed); n > 0 && at.Sub(g.unattributed[n-1]).Abs() < endMargin/4 {
		return // one time stands for a burst
	}
	if len(g.unattributed) == maxUnattributed {
		g.unattributed = slices.Delete(g.unattributed, 0, 1)
	}
	g.unattributed = append(g.unattributed, at)
}

// mayHide reports whether a container that ended at that time can have died of a kill
// that we have not seen.
func (g *logGaps) mayHide(finishedAt time.Time) bool {
	unread := !g.failingSince.IsZero() && (g.readingBacklog || finishedAt.Add(endMargin).After(g.failingSince))
	return unread || finishedAt.Before(g.overrunAt) ||
		slices.ContainsFunc(g.unattributed, func(at time.Time) bool { return at.Sub(finishedAt).Abs() <= endMargin })
}
