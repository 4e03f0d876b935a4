package expiring

import "github.com/nodekit/nodekit/internal/index"

// A candidate for eviction is an entry and the expiry that it had at some time.
type candidate[K comparable, V any] struct {
	expiry Instant
	entry  *index.Entry[K, V]
}

// A candidateHeap has the earliest expiry first. It does not use container/heap,
// which would allocate for each push.
type candidateHeap[K comparable, V any] []candidate[K, V]

func (h candidateHeap[K, V]) push(c candidate[K, V]) candidateHeap[K, V] {
	h = append(h, c)
	for i := len(h) - 1; i > 0 && h[i].expiry < h[(i-1)/2].expiry; i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
	return h
}

func (h candidateHeap[K, V]) dropFirst() candidateHeap[K, V] {
	last := len(h) - 1
	h[0], h[last] = h[last], candidate[K, V]{}
	h = h[:last]
	for parent, child := 0, 1; child < last; parent, child = child, 2*child+1 {
		if child+1 < last && h[child+1].expiry < h[child].expiry {
			child++
		}
		if h[parent].expiry <= h[child].expiry {
			break
		}
		h[parent], h[child] = h[child], h[parent]
	}
	return h
}
