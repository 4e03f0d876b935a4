package workqueuectl

// lock is c.mu.Lock for the hot paths. Contenders line up at the gate, so that
// the mutex has one waiter at most: with many, it falls into handing itself from
// goroutine to goroutine, at several times the cost of a key.
func (c *Controller[K]) lock() {
	if !c.mu.TryLock() {
		c.gate.Lock()
		c.mu.Lock()
		c.gate.Unlock()
	}
}

// unlock ends a change to the queue.
func (c *Controller[K]) unlock() {
	c.notify()
	c.mu.Unlock()
}

// notify wakes whoever a change concerns: a worker, the alarm, or Drain.
func (c *Controller[K]) notify() {
	if c.idle > 0 && !c.waking && c.queue.depth() > 0 {
		c.waking = true
		c.ready.Signal()
	}
	if due := min(c.queue.timers.next(), c.auditAt); due < c.alarmAt && c.stage >= working && c.stage < stopped {
		c.alarmAt = due
		c.alarm.Set(c.timeOf(due))
	}
	if c.drain != nil && c.queue.drained() && c.listed() {
		close(c.drain)
		c.drain = nil
	}
}
