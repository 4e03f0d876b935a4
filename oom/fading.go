package oom

import "time"

// A fading map keeps each entry for one to two periods after it was last put, or
// less if limit others are put in one period. It forgets a generation at a time,
// so it needs no timer and gives its memory back.
type fading[K comparable, V any] struct {
	period time.Duration
	limit  int

	young, old map[K]V   // a key is in one at most
	born       time.Time // when young began
}

// age forgets what has had its time.
func (f *fading[K, V]) age(now time.Time) {
	switch elapsed := now.Sub(f.born); {
	case elapsed >= 2*f.period:
		f.young, f.old, f.born = nil, nil, now
	case elapsed >= f.period:
		f.young, f.old, f.born = nil, f.young, f.born.Add(f.period)
	case elapsed < 0: // the clock was set back
		f.born = now
	}
}

func (f *fading[K, V]) get(key K) (V, bool) {
	if value, ok := f.young[key]; ok {
		return value, true
	}
	value, ok := f.old[key]
	return value, ok
}

func (f *fading[K, V]) put(key K, value V) {
	delete(f.old, key)
	if f.young == nil {
		f.young = map[K]V{}
	}
	f.young[key] = value
	if len(f.young) >= f.limit {
		f.young, f.old = nil, f.young
	}
}

func (f *fading[K, V]) all(yield func(K, V) bool) {
	for _, generation := range [...]map[K]V{f.old, f.young} {
		for key, value := range generation {
			if !yield(key, value) {
				return
			}
		}
	}
}
