package recent_test

import (
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/recent"
)

func TestAnEntryLivesForOneToTwoPeriods(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m := recent.Map[int, time.Time]{Period: time.Minute, Limit: 1000}
	now, model := time.Unix(0, 0), map[int]time.Time{}
	for range 5000 {
		now = now.Add(time.Duration(random.ExpFloat64()*20) * time.Second)
		m.Age(now)
		if key := random.IntN(10); random.IntN(5) == 0 {
			m.Delete(key)
			delete(model, key)
		} else {
			m.Put(key, now)
			model[key] = now
		}
		for key := range 10 {
			got, kept := m.Get(key)
			if age := now.Sub(model[key]); kept && (age >= 2*time.Minute || !got.Equal(model[key])) || !kept && age <= time.Minute {
				t.Fatalf("key %d is %v old, and kept is %t", key, age, kept)
			}
		}
		if all := maps.Collect(m.All); len(all) != m.Len() {
			t.Fatalf("All yields %d keys, and Len is %d", len(all), m.Len())
		}
	}
}

func TestTheLimitBoundsTheEntriesAndKeepsTheNewest(t *testing.T) {
	m := recent.Map[int, bool]{Period: time.Minute, Limit: 10}
	for key := range 100 {
		m.Put(key, true)
		if _, kept := m.Get(max(0, key-9)); !kept || m.Len() >= 20 {
			t.Fatalf("after key %d: %d entries, and the tenth newest is kept: %t", key, m.Len(), kept)
		}
	}
}

func TestAClockThatIsSetBackDoesNotStopTheAgeing(t *testing.T) {
	m, now := recent.Map[int, bool]{Period: time.Minute, Limit: 10}, time.Unix(0, 0)
	m.Age(now.Add(time.Hour))
	m.Put(1, true)
	m.Age(now)
	if m.Age(now.Add(2 * time.Minute)); m.Len() != 0 {
		t.Error("the entry is still there")
	}
}
