package workqueuectl

import (
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/index"
)

// A journal holds the events that a Handler has yet to handle with success.
//
// mu guards pages and all that is in them. It may be held while the dispatcher's
// lock is taken, but never the other way round.
type journal[T metav1.Object] struct {
	hasher index.Hasher[cache.ObjectName]

	mu    sync.Mutex
	pages index.Table[cache.ObjectName, page[T]]
}

// A page is one name's events, in order. The events of one object merge into one,
// except that nothing merges into an event while the Handler may still succeed at it.
type page[T metav1.Object] struct {
	events []event[T]
	begun  bool // the first event has gone to the Handler
}

func newJournal[T metav1.Object]() *journal[T] {
	return &journal[T]{hasher: index.NewHasher[cache.ObjectName]()}
}

// write appends e to name's events. It calls announce before any run can begin e.
func (j *journal[T]) write(name cache.ObjectName, e event[T], announce func()) {
	j.edit(name, func(p *page[T]) {
		p.events = append(p.events, e)
		if previous := len(p.events) - 2; previous > 0 || previous == 0 && !p.begun {
			p.merge(previous)
		}
		announce()
	})
}

// begin returns the event to handle next. If one had begun, it has failed.
func (j *journal[T]) begin(name cache.ObjectName) (next event[T], ok bool) {
	j.edit(name, func(p *page[T]) {
		if ok = len(p.events) > 0; ok {
			p.merge(0)
			next, p.begun = p.events[0], true
		}
	})
	return next, ok
}

// commit removes the event that has begun, and reports whether more follow.
func (j *journal[T]) commit(name cache.ObjectName) (more bool) {
	j.edit(name, func(p *page[T]) {
		p.removeBegun()
		more = len(p.events) > 0
	})
	return more
}

// abandon gives up on the event that has begun, and reports whether it was a
// deletion with the events of another object behind it.
//
// Only a deletion is removed. A creation or update stays for the object's next
// change to merge into, since it holds the state that was last handled with success.
func (j *journal[T]) abandon(name cache.ObjectName) (nextObject bool) {
	j.edit(name, func(p *page[T]) {
		if p.begun && p.events[0].kind == deleted {
			p.removeBegun()
			nextObject = len(p.events) > 0
		}
	})
	return nextObject
}

// forgetDeletions removes the events of objects that are gone. They would stay for
// ever, since no later event merges into them.
func (j *journal[T]) forgetDeletions(name cache.ObjectName) {
	j.edit(name, func(p *page[T]) {
		for i, e := range slices.Backward(p.events) {
			if e.kind == deleted {
				p.events, p.begun = slices.Delete(p.events, 0, i+1), false
				return
			}
		}
	})
}

// edit calls change on name's page. A page is kept only while it has events.
func (j *journal[T]) edit(name cache.ObjectName, change func(*page[T])) {
	hash := j.hasher.Hash(name)
	j.mu.Lock()
	defer j.mu.Unlock()
	entry := j.pages.Find(hash, name)
	if entry == nil {
		entry = &index.Entry[cache.ObjectName, page[T]]{Key: name}
		j.pages.Insert(hash, entry)
	}
	change(&entry.Value)
	if len(entry.Value.events) == 0 {
		j.pages.Remove(hash, entry)
		j.pages.Shrink()
	}
}

// merge folds the event after i into it, if there is one of the same object.
func (p *page[T]) merge(i int) {
	if i+1 == len(p.events) || p.events[i].kind == deleted {
		return
	}
	if later := p.events[i+1]; later.kind == updated {
		p.events[i].cur = later.cur
	} else {
		p.events[i] = later
	}
	p.events = slices.Delete(p.events, i+1, i+2)
}

func (p *page[T]) removeBegun() {
	if p.begun {
		p.events, p.begun = slices.Delete(p.events, 0, 1), false
	}
}
