package listwatch

import (
	"maps"

	"k8s.io/apimachinery/pkg/types"
)

// A store holds what the handler keeps of each object, and finds the deletions
// that happened while no watch was open.
type store[T Object, V any] struct {
	handler Handler[T, V]
	items   map[types.NamespacedName]item[V]
	peak    int    // the most items that this map has held
	list    uint32 // counts lists
	listed  bool
	listing bool
}

type item[V any] struct {
	kept V
	list uint32 // the last list during or after which it was seen
}

func nameOf[T Object](obj T) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func (s *store[T, V]) put(obj T) {
	if s.items == nil {
		s.items = map[types.NamespacedName]item[V]{}
	}
	name := nameOf(obj)
	s.items[name] = item[V]{s.handler.Update(s.items[name].kept, obj, s.listing && !s.listed), s.list}
	s.peak = max(s.peak, len(s.items))
}

func (s *store[T, V]) remove(obj T) {
	name := nameOf(obj)
	if it, ok := s.items[name]; ok {
		s.drop(name, it, obj)
		s.shrink()
	}
}

func (s *store[T, V]) beginList() {
	s.list++
	s.listing = true
}

func (s *store[T, V]) endList() {
	var unknown T
	for name, it := range s.items {
		if it.list != s.list {
			s.drop(name, it, unknown)
		}
	}
	s.shrink()
	s.listing, s.listed = false, true
	if s.handler.Listed != nil {
		s.handler.Listed()
	}
}

func (s *store[T, V]) drop(name types.NamespacedName, it item[V], final T) {
	delete(s.items, name)
	if s.handler.Delete != nil {
		s.handler.Delete(it.kept, final)
	}
}

// shrink moves the items to a new map, since a Go map never gives memory back.
func (s *store[T, V]) shrink() {
	if len(s.items) < s.peak/4 {
		s.items, s.peak = maps.Collect(maps.All(s.items)), len(s.items)
	}
}
