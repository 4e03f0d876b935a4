package expiring

import (
	"testing"
	"time"

	"github.com/nodekit/nodekit/clock/clocktest"
)

// These tests are inside the package so that they can choose how two callers interleave.

func TestNoKeyIsEvictedIfAnotherCallerHasMadeRoom(t *testing.T) {
	m := New[int](Options[int]{Clock: clocktest.NewFake(time.Time{}), MaxKeys: 2, Expiry: func(int) Instant { return Never }})
	m.Update(0, func(int) int { return 1 })
	if m.store.evict(); m.Len() != 1 {
		t.Errorf("%d keys are left, want 1", m.Len())
	}
}

func TestAKeyThatAnotherCallerAddsDuringAnEvictionIsStoredOnce(t *testing.T) {
	var meanwhile func()
	m := New[int](Options[int]{Clock: clocktest.NewFake(time.Time{}), MaxKeys: 2, Expiry: func(int) Instant {
		if call := meanwhile; call != nil {
			meanwhile = nil
			call()
		}
		return Never
	}})
	increment := func(n int) int { return n + 1 }
	isInFirstShard := func(key int) bool { return shardOf(m.store.hasher.Hash(key)) == 0 }
	key := 0
	for ; m.store.bound.keys.Load() < 2 || isInFirstShard(key); key++ {
		if isInFirstShard(key) {
			m.Update(key, increment)
		}
	}

	meanwhile = func() { m.Update(key, increment) } // when the eviction looks at the key that it leaves
	if count := m.Update(key, increment); count != 2 || m.Len() != 2 {
		t.Errorf("the key counts %d updates of 2, and the Map has %d keys of 2", count, m.Len())
	}
}
