package hostlocal

import "time"

const (
	// pulsePeriod is how often a follower with a watch wakes up to show that it runs.
	pulsePeriod = time.Second
	// stallTime is the longest pause after which events still count as timely.
	stallTime = 2 * pulsePeriod
)

// A pulse notices that the follower has not been running, as when the process was
// stopped, frozen or starved. Events carry no time, so those that queued up meanwhile
// cannot be timed. A follower that slept until the next event could not tell a stall from
// a quiet folder, so it must wake up even when idle.
//
// It takes the system's time, never that of Options.Clock: the kernel's queue fills in
// real time, and a step of a fake clock delays no event.
type pulse struct {
	last     time.Time // when the follower last ran
	caughtUp time.Time // when the events of the last stall will all have been handled
}

// beat records that the follower runs, and reports whether events are timely.
func (p *pulse) beat(now time.Time) (timely bool) {
	if now.Sub(p.last) > stallTime {
		p.caughtUp = now.Add(pulsePeriod) // several times what the kernel's whole queue takes
	}
	p.last = now
	return !now.Before(p.caughtUp)
}
