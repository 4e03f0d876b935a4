package oom

import "time"

// An arrival says how a version of an object came to us.
type arrival int

const (
	// listed is in the first list, so it may show things of any age.
	listed arrival = iota
	// entered is the first version, after that list, of a pod that is older than the
	// Observer. It has come into scope, and may show things of any age too.
	entered
	// added is the first version of any other pod.
	added
	// updated follows a version that we have seen, or is a new Event. What is new in it
	// has just happened.
	updated
)

// maxClockSkew is how far a node's clock may be ahead of ours. A time that is further
// ahead tells us nothing about when something happened.
const maxClockSkew = 10 * time.Minute

// A horizon separates history, which is not reported, from news.
type horizon struct {
	since time.Time // Options.Since, in whole seconds
	start time.Time // of Run, or else of the Observer
	// ownStart says that start is that of Run. We do not know when a caller who uses
	// the handler methods began to watch.
	ownStart bool
}

// arrivalOf returns entered for a pod that was added but is older than the Observer.
func (h *horizon) arrivalOf(how arrival, created time.Time) arrival {
	if how == added && !created.IsZero() && created.Before(h.start.Truncate(time.Second)) {
		return entered
	}
	return how
}

// isNews judges something that the API shows. at is zero if the API gives no time.
func (h *horizon) isNews(how arrival, at, now time.Time) bool {
	switch {
	case how == updated, how == added && (h.since.IsZero() || at.IsZero()):
		return true
	case at.IsZero():
		return h.asksFor(now)
	}
	// The first list can come long after the start, if the API server is away.
	afterStart := at.After(h.start) && at.Before(now.Add(maxClockSkew))
	return h.asksFor(at) || afterStart && (h.ownStart || how != listed)
}

// asksFor reports whether Options.Since takes in that time.
func (h *horizon) asksFor(at time.Time) bool { return !h.since.IsZero() && !at.Before(h.since) }
