package workqueuectl

import (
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
	case <-c.dispatcher.whenDrained():
		return nil
	case <-ctx.Done():
		reason = ctx.Err()
	case <-c.done:
		reason = errStopped
	}
	switch left, awaitsLists := c.dispatcher.leftOver(); {
	case left != "":
		return c.errorf("%s: %w", left, reason)
	case awaitsLists:
		return c.errorf("an informer's initial list has not arrived: %w", reason)
	}
	return nil
}

func (d *dispatcher[K]) whenDrained() <-chan struct{} {
	now := d.now()
	d.mu.Lock()
	defer d.unlock()
	if d.stage != stopped {
		d.queue.Advance(now) // a test may just have stepped the clock
	}
	if d.drained == nil {
		d.drained = make(chan struct{})
	}
	return d.drained
}

// leftOver describes the keys that keep the queue from being drained, or returns "".
func (d *dispatcher[K]) leftOver() (keys string, awaitsLists bool) {
	d.mu.Lock()
	awaitsLists = d.awaitsLists()
	if d.queue.Drained() {
		d.mu.Unlock()
		return "", awaitsLists
	}
	left := d.queue.Backlog()
	d.mu.Unlock() // before the user's String and Error methods are called

	keys = fmt.Sprintf("%d queued, %d running and %d to be retried, such as %q", left.Queued, left.Running, left.ToRetry, fmt.Sprint(left.Example))
	if left.LastError != nil {
		keys += fmt.Sprintf(" (last error %q)", left.LastError)
	}
	return keys, awaitsLists
}
