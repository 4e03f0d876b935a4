package workqueuectl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

var errStopped = errors.New("the controller has stopped")

// Drain waits until the informers have delivered their initial lists and no key is
// queued, running or to be retried. It does not wait for an AddAfter or
// RequeueAfter that is not yet due, and it holds back no adds: stop their sources
// first. If ctx ends or Run returns before then, the error says what is left.
func (c *Controller[K]) Drain(ctx context.Context) error {
	var reason error
	select {
	case <-c.whenDrained():
		return nil
	case <-ctx.Done():
		reason = ctx.Err()
	case <-c.done:
		reason = errStopped
	}
	if left, ok := c.backlog(); ok {
		return c.errorf("%v: %w", left, reason)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.listed() {
		return c.errorf("an informer's initial list has not arrived: %w", reason)
	}
	return nil
}

// listed reports whether no initial list is still to come. The lock is held.
func (c *Controller[K]) listed() bool { return c.synced || len(c.sources) == 0 }

func (c *Controller[K]) whenDrained() <-chan struct{} {
	now := c.now()
	c.mu.Lock()
	defer c.unlock()
	if c.stage < stopping {
		c.queue.release(now) // a test may just have stepped the clock
	}
	if c.drain == nil {
		c.drain = make(chan struct{})
	}
	return c.drain
}

// A backlog is what keeps a queue from being drained.
type backlog[K comparable] struct {
	queued, running, backingOff int
	example                     K
	err                         error // the example's last
}

func (c *Controller[K]) backlog() (left backlog[K], ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := &c.queue
	r := q.unfinished()
	if r == nil {
		return left, false
	}
	return backlog[K]{q.depth(), q.running.len, q.backingOff, r.entry.Key, r.err}, true
}

// unfinished returns the record that best explains why q is not drained, or nil.
func (q *queue[K]) unfinished() *record[K] {
	if q.backingOff > 0 {
		for _, t := range q.timers.heap {
			if t.record.phase == backingOff {
				return t.record
			}
		}
	}
	return cmp.Or(q.running.first, q.lanes[fast].first, q.lanes[slow].first)
}

func (b backlog[K]) String() string {
	text := fmt.Sprintf("%d queued, %d running and %d to be retried, such as %q", b.queued, b.running, b.backingOff, fmt.Sprint(b.example))
	if b.err != nil {
		text += fmt.Sprintf(" (last error %q)", b.err)
	}
	return text
}
