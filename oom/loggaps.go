package oom

import (
	"slices"
	"time"
)

// maxUnattributed is the most times that are remembered. Only the last minute's are needed.
const maxUnattributed = 256

// logGaps says what the kernel's log has not shown us.
type logGaps struct {
	readingBacklog bool // it may still show kills from before the start
	// unattributed has the times of kills that are known to have happened, but not in
	// which container: the report was left out or overwritten. The oldest is first.
	unattributed []time.Time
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

// hasKillAt reports whether an unattributed kill explains a container's end at that time.
// A log that was merely unreadable or overrun then is no evidence of a kill.
func (g *logGaps) hasKillAt(finishedAt time.Time) bool {
	return slices.ContainsFunc(g.unattributed, func(at time.Time) bool { return at.Sub(finishedAt).Abs() <= endMargin })
}
