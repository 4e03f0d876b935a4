package feed

import (
	"hash/maphash"
	"maps"

	"k8s.io/apimachinery/pkg/types"
)

// A store holds what the handler keeps of each object, and finds the deletions
// that happened while no watch was open.
type store[T Object, V any] struct {
	handler Handler[T, V]
	selects func(T) bool
	seed    maphash.Seed

	items  map[types.NamespacedName]item[V]
	peak   int    // the most items that this map has held
	pass   uint32 // counts the passes over all objects
	listed bool   // a list has been completed
}

func newStore[T Object, V any](source *Source[T], handler Handler[T, V]) *store[T, V] {
	return &store[T, V]{handler: handler, selects: source.selects, seed: maphash.MakeSeed(), items: map[types.NamespacedName]item[V]{}}
}

type item[V any] struct {
	kept    V
	pass    uint32 // the last pass during or after which the object was seen
	version uint32 // a hash of its resource version, which takes less room
}

func nameOf[T Object](obj T) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func (s *store[T, V]) versionOf(obj T) uint32 {
	return uint32(maphash.String(s.seed, obj.GetResourceVersion()))
}

// see takes one version. An object that has left the selection counts as deleted.
func (s *store[T, V]) see(obj T, initial bool) {
	name := nameOf(obj)
	if !s.selects(obj) {
		s.remove(name, obj)
		return
	}
	s.items[name] = item[V]{s.handler.Update(s.items[name].kept, obj, initial), s.pass, s.versionOf(obj)}
	s.peak = max(s.peak, len(s.items))
}

// holds reports whether this version of obj is the last one seen.
func (s *store[T, V]) holds(obj T) bool {
	it, ok := s.items[nameOf(obj)]
	return ok && it.version == s.versionOf(obj)
}

func (s *store[T, V]) remove(name types.NamespacedName, final T) {
	if it, ok := s.items[name]; ok {
		s.drop(name, it, final)
		s.shrink()
	}
}

// beginPass starts a pass in which every object that exists will be seen.
func (s *store[T, V]) beginPass() { s.pass++ }

// endPass deletes the objects that were not.
func (s *store[T, V]) endPass() {
	var unknown T
	for name, it := range s.items {
		if it.pass != s.pass {
			s.drop(name, it, unknown)
		}
	}
	s.shrink()
}

// endList is endPass for a pass that was a list.
func (s *store[T, V]) endList() {
	s.endPass()
	s.listed = true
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
