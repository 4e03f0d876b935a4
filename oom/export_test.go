package oom

// Remembered counts the entries that o holds about pods, kills and series.
func (o *Observer) Remembered() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	pods := &o.tracker.pods
	count := pods.once.Len() + pods.kills.Len()
	add := func(pod *podState) {
		if count += 1 + len(pod.kills.marks); pod.log != nil {
			count += len(pod.log.list)
		}
	}
	for _, pod := range pods.departed.All {
		add(pod)
	}
	for _, pod := range pods.live {
		add(pod)
	}
	if merger := o.tracker.merger; merger != nil {
		count += len(merger.kills) + len(merger.ends) + len(merger.log.unattributed)
	}
	o.metrics.locked(func() { count += o.metrics.records.Len() })
	return count
}

// Locked calls f with every lock that a handler method could take held.
func (o *Observer) Locked(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending.mu.Lock()
	defer o.pending.mu.Unlock()
	o.metrics.locked(f)
}
