package workqueuectl

import "time"

// A State is where a key is.
type State string

// The states of a key.
const (
	Idle    State = "Idle"    // nothing is to come
	Queued  State = "Queued"  // ready for a worker
	Running State = "Running" // with a worker
	Waiting State = "Waiting" // for a retry, a RequeueAfter or an AddAfter
)

// Status describes one key.
type Status struct {
	State State
	// Failures counts the failures in a row, and LastError is the latest.
	// Success, a drop and Forget clear both.
	Failures  int
	LastError error
	// NextAttempt is when a Waiting key will be queued. Otherwise it is zero.
	NextAttempt time.Time
}

// Status returns where key is now.
func (c *Controller[K]) Status(key K) Status {
	hash := c.hasher.Hash(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.queue.find(hash, key)
	if r == nil {
		return Status{State: Idle}
	}
	status := Status{Failures: r.failures, LastError: r.err}
	switch r.phase {
	case queued:
		status.State = Queued
	case running:
		status.State = Running
	case backingOff:
		status.State, status.NextAttempt = Waiting, c.timeOf(r.rerunAt)
	case resting:
		status.State, status.NextAttempt = Waiting, c.timeOf(min(r.addAt, r.rerunAt))
	}
	return status
}

// HasSynced reports whether Run has had its informers' initial lists, and every
// key from them has been tried once, with success or not.
func (c *Controller[K]) HasSynced() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.synced && c.queue.untried == 0
}
