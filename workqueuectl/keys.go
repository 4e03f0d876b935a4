package workqueuectl

import (
	"time"

	"github.com/nodekit/nodekit/workqueuectl/internal/queue"
)

// Add has key run once more. It counts as a change, so for a key that is failing
// or was just dropped it follows the package's rules for events.
// Adds are kept until Run starts, and ignored once it stops.
func (c *Controller[K]) Add(key K) { c.dispatcher.add(key, queue.Changed) }

// AddNow is [Controller.Add], but waits neither for a backoff nor for
// Options.RetryRate. The key keeps its count of failures.
func (c *Controller[K]) AddNow(key K) { c.dispatcher.add(key, queue.Urgent) }

// AddAfter has key run once more when d has passed, whatever runs come between.
// If the key is failing by then, its next retry is that run. A key has one such
// add pending: the earliest. If d is not positive, AddAfter is [Controller.Add].
func (c *Controller[K]) AddAfter(key K, d time.Duration) {
	if d <= 0 {
		c.Add(key)
		return
	}
	dispatcher := c.dispatcher
	hash, due := dispatcher.hasher.Hash(key), dispatcher.now().Add(d)
	dispatcher.lock()
	if dispatcher.stage < stopping {
		dispatcher.queue.AddAt(hash, key, due)
	}
	dispatcher.unlock()
}

// Forget cancels all that is to come for key, whether queued, delayed or to be
// retried, and clears its failures. A run under way goes on, but its result
// schedules nothing. Unlike with client-go's queue, a success needs no Forget.
func (c *Controller[K]) Forget(key K) {
	d := c.dispatcher
	hash := d.hasher.Hash(key)
	d.lock()
	d.queue.Forget(hash, key)
	d.unlock()
	if c.journal != nil {
		c.journal.forgetDeletions(key)
	}
}

// Len returns how many keys wait for a worker, or for Options.Rate. It leaves out
// those that run, those that wait for a time, and the retries that
// Options.RetryRate holds back.
func (c *Controller[K]) Len() int {
	d, now := c.dispatcher, c.dispatcher.now()
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.queue.Len(now)
}

// A State is where a key is.
type State string

// The states of a key.
const (
	Idle    State = "Idle"    // nothing is to come
	Queued  State = "Queued"  // due, and waits for a worker or a rate limit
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
	d := c.dispatcher
	hash := d.hasher.Hash(key)
	d.mu.Lock()
	found := d.queue.Status(hash, key)
	d.mu.Unlock()

	status := Status{State: Idle, Failures: found.Failures, LastError: found.LastError}
	switch {
	case found.Queued:
		status.State = Queued
	case found.Running:
		status.State = Running
	case found.WaitsUntil != queue.Never:
		status.State, status.NextAttempt = Waiting, d.timeOf(found.WaitsUntil)
	}
	return status
}
