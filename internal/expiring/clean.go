package expiring

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// cleaningShare is the number of entries after which a caller leaves the rest
	// of a pass to the next one.
	cleaningShare = 1024
	// minCleaningPeriod keeps a tiny Lifetime from making every call a pass.
	minCleaningPeriod = 100 * time.Millisecond
)

// A cleaner shares out the passes that remove a store's expired entries.
type cleaner[K comparable, V any] struct {
	period time.Duration
	dueAt  atomic.Int64 // the Instant after which the next pass starts

	mu     sync.Mutex // guards cursor; it is taken before a shard's lock
	cursor int        // the shard that the pass has reached
}

func (c *cleaner[K, V]) isDue(now Instant) bool { return now > Instant(c.dueAt.Load()) }

// doShare goes on with the pass, unless another caller is doing so.
func (c *cleaner[K, V]) doShare(st *store[K, V], now Instant) {
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	for work := 0; c.cursor < shardCount; c.cursor++ {
		if work >= cleaningShare {
			return
		}
		visited, _ := st.removeExpired(uint8(c.cursor), now)
		work += visited
	}
	c.cursor = 0
	c.dueAt.Store(int64(Add(now, max(c.period, minCleaningPeriod))))
}
