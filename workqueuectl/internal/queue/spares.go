package queue

import "weak"

// spares holds used records, so that steady work allocates none. It keeps two
// batches. It holds the others by weak pointers, so the next garbage collection
// frees what a burst left behind.
type spares[K comparable] struct {
	open    *record[K] // a chain of count records
	count   int
	full    *record[K] // a chain of spareBatch records, or nil
	surplus []weak.Pointer[record[K]]
}

const spareBatch = 1024

// get returns a zero record.
func (s *spares[K]) get() *record[K] {
	if s.count == 0 && !s.refill() {
		return new(record[K])
	}
	r := s.open
	s.open, r.next = r.next, nil
	s.count--
	return r
}

// put reports whether it let a batch go, which is the sign that a burst is ending.
func (s *spares[K]) put(r *record[K]) (released bool) {
	if s.count == spareBatch {
		if released = s.full != nil; released {
			s.surplus = append(s.surplus, weak.Make(s.full))
		}
		s.full, s.open, s.count = s.open, nil, 0
	}
	*r = record[K]{}
	r.next, s.open = s.open, r
	s.count++
	return released
}

func (s *spares[K]) refill() bool {
	for s.full == nil && len(s.surplus) > 0 {
		last := len(s.surplus) - 1
		s.full, s.surplus = s.surplus[last].Value(), s.surplus[:last]
	}
	if s.full == nil {
		return false
	}
	s.open, s.count, s.full = s.full, spareBatch, nil
	return true
}
