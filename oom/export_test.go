package oom

import (
	"maps"

	"github.com/nodekit/nodekit/internal/index"
)

// Remembered counts the entries that o holds about pods, kills and series.
func (o *Observer) Remembered() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	count := len(maps.Collect(o.seen.evicted.all)) + len(maps.Collect(o.seen.killed.all))
	for _, history := range o.seen.departed.all {
		count += 1 + len(history.kills)
	}
	o.seen.live.Sweep(func(entry *index.Entry[podKey, podHistory]) bool {
		count += 1 + len(entry.Value.kills)
		return false
	})
	if o.metrics != nil {
		count += len(maps.Collect(o.metrics.counts.all))
	}
	return count
}

// Locked calls f with every lock that a handler method could take held.
func (o *Observer) Locked(f func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending.mu.Lock()
	defer o.pending.mu.Unlock()
	o.metrics.mu.Lock()
	defer o.metrics.mu.Unlock()
	f()
}
