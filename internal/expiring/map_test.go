package expiring_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/expiring"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// newMap returns a Map whose values are their own expiries.
func newMap(maxKeys int) (*expiring.Map[int, expiring.Instant], *clocktest.Fake) {
	clk := clocktest.NewFake(time.Now())
	return expiring.New[int](expiring.Options[expiring.Instant]{
		Clock: clk, Expiry: func(at expiring.Instant) expiring.Instant { return at }, Lifetime: time.Minute, MaxKeys: maxKeys,
	}), clk
}

func TestRandomOperationsAgreeWithAPlainMap(t *testing.T) {
	for seed, maxKeys := range []int{0, 0, 1, 5, 100, 300} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		m, clk := newMap(maxKeys)
		model := map[int]expiring.Instant{}
		for step := range 3000 {
			key, now := random.IntN(400), m.Now()
			maps.DeleteFunc(model, func(_ int, at expiring.Instant) bool { return at < now })
			switch op := random.IntN(100); {
			case op < 10 && model[key] != 0:
				expiry := now + 1 + time.Duration(random.Int64N(int64(4*time.Minute)))
				m.Delete(key, func(at *expiring.Instant) bool {
					*at = expiry
					return true
				})
				model[key] = expiry
			case op < 70:
				expiry := now + 1 + time.Duration(random.Int64N(int64(2*time.Minute)))
				m.Update(key, func(expiring.Instant) expiring.Instant { return expiry })
				makeRoom(model, key, maxKeys)
				model[key] = expiry
			case op < 85:
				m.Delete(key, nil)
				delete(model, key)
			case op < 95:
				clk.Step(time.Duration(random.IntN(3000)) * time.Millisecond)
			case m.Len() != len(model):
				t.Fatalf("seed %d, step %d: Len is %d, want %d", seed, step, m.Len(), len(model))
			}
			key, now = random.IntN(400), m.Now()
			if got, _ := m.Get(key); got != model[key] && max(got, model[key]) >= now {
				t.Fatalf("seed %d, step %d: key %d has %v, want %v", seed, step, key, got, model[key])
			}
		}
	}
}

func makeRoom(model map[int]expiring.Instant, key, maxKeys int) {
	if _, known := model[key]; !known && maxKeys > 0 && len(model) == maxKeys {
		first := slices.Min(slices.Collect(maps.Values(model)))
		maps.DeleteFunc(model, func(_ int, at expiring.Instant) bool { return at == first })
	}
}

func TestKeysLeaveAFullMapInOrderOfExpiry(t *testing.T) {
	const maxKeys = 5000 // so that each shard has many
	m, _ := newMap(maxKeys)
	random := rand.New(rand.NewPCG(1, 0))
	var byExpiry []int
	for range 4 { // the earlier rounds leave candidates that are out of date
		byExpiry = random.Perm(maxKeys)
		for rank, key := range byExpiry {
			m.Update(key, func(expiring.Instant) expiring.Instant { return time.Hour + expiring.Instant(rank) })
		}
	}
	for rank, key := range byExpiry {
		_, before := m.Get(key)
		m.Update(maxKeys+rank, func(expiring.Instant) expiring.Instant { return expiring.Never })
		if _, after := m.Get(key); !before || after {
			t.Fatalf("the key of rank %d was held: %v, and still is: %v", rank, before, after)
		}
	}
}

func TestAKeyThatKeepsChangingTakesNoMoreMemory(t *testing.T) {
	m, _ := newMap(10)
	before := testkit.LiveHeap()
	for i := range expiring.Instant(100_000) {
		m.Update(0, func(expiring.Instant) expiring.Instant { return expiring.Never - i })
	}
	if kept := testkit.LiveHeap() - before; kept > 100_000 || m.Len() != 1 {
		t.Errorf("%d bytes kept for %d keys", kept, m.Len())
	}
}

func TestAKeyThatKeepsChangingAllocatesNothing(t *testing.T) {
	m, _ := newMap(10)
	if allocs := testing.AllocsPerRun(3, func() {
		for i := range expiring.Instant(100) {
			put(m, 0, time.Hour-i)
		}
	}); allocs > 0 {
		t.Errorf("%v allocations for 100 changes", allocs)
	}
}

func TestMakingRoomDoesNotSearchTheKeys(t *testing.T) {
	const maxKeys = 10_000
	looks := 0
	m := expiring.New[int](expiring.Options[expiring.Instant]{
		Clock: clocktest.NewFake(time.Time{}), MaxKeys: maxKeys,
		Expiry: func(at expiring.Instant) expiring.Instant { looks++; return at },
	})
	for key := range 2 * maxKeys {
		put(m, key, expiring.Instant(key))
	}
	if each := looks / (2 * maxKeys); each > 4 {
		t.Errorf("each new key looked at %d values", each)
	}
}

func TestMaxKeysHoldsUnderConcurrentInserts(t *testing.T) {
	const maxKeys, callers, each = 10, 4, 300
	m, _ := newMap(maxKeys)
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for i := range each {
				m.Update(caller*each+i, func(expiring.Instant) expiring.Instant { return expiring.Never })
			}
		})
	}
	running.Wait()
	held := 0
	for key := range callers * each {
		if _, ok := m.Get(key); ok {
			held++
		}
	}
	if held != m.Len() || held > maxKeys || held <= maxKeys-callers {
		t.Errorf("%d keys held, and Len is %d", held, m.Len())
	}
}

func TestOnlyAnEmptyMapWithMaxKeysIsVacant(t *testing.T) {
	for _, maxKeys := range []int{0, 1} {
		m, _ := newMap(maxKeys)
		m.Update(0, func(expiring.Instant) expiring.Instant { return expiring.Never })
		full := m.Vacant()
		if m.Delete(0, nil); full || m.Vacant() != (maxKeys > 0) {
			t.Errorf("MaxKeys %d: vacant with a key %v, and without %v", maxKeys, full, m.Vacant())
		}
	}
}

func TestAddStopsAtEitherEnd(t *testing.T) {
	const never = expiring.Never
	for _, test := range [][3]time.Duration{{1, 2, 3}, {1, -2, -1}, {5, 0, 5}, {never, 1, never}, {-never, -2, -never}, {never, -never, 0}} {
		if got := expiring.Add(test[0], test[1]); got != test[2] {
			t.Errorf("Add(%d, %d) = %d, want %d", test[0], test[1], got, test[2])
		}
	}
}
