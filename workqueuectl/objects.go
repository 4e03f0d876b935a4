package workqueuectl

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/workqueuectl/internal/queue"
)

// A Handler is told what became of each object. Nil funcs are skipped. The
// objects are the informer's: do not change them.
type Handler[T metav1.Object] struct {
	// Created gets an object that is new to this controller, as all are at its
	// start. Until it succeeds, later states of the object come here too.
	Created func(ctx context.Context, obj T) error
	// Updated gets the last state that was handled with success, and the latest.
	Updated func(ctx context.Context, old, cur T) error
	// Deleted gets the last known state. It takes the place of a Created or
	// Updated that has not succeeded yet, so it may come with no Created before it.
	Deleted func(ctx context.Context, last T) error
}

// ForObjects returns a controller that calls h for the informer's objects, one
// call at a time for each name. A name that gets a new UID is Deleted and then
// Created, and the Created waits until the Deleted has succeeded or been dropped.
// That holds after a relist too. A resync of an unchanged object calls nothing.
// If the informer's objects are not of type T, Run returns an error.
//
// A Created or Updated that was dropped or forgotten is tried again at the
// object's next change, or when its name is added. A Deleted is not.
//
// The controller has this one informer: [WatchSelf], [WatchOwned] and
// [WatchMapped] return an error for it.
func ForObjects[T metav1.Object](name string, informer Informer, h Handler[T], opts Options[cache.ObjectName]) (*Controller[cache.ObjectName], error) {
	if informer == nil { // before New takes over a name in the registry
		return nil, errors.New("workqueuectl: informer is nil")
	}
	if h.Created == nil && h.Updated == nil && h.Deleted == nil {
		return nil, errors.New("workqueuectl: the Handler has no func")
	}
	o := &objects[T]{handler: h, onDrop: opts.OnDrop, journal: newJournal[T]()}
	opts.OnDrop = o.drop
	c, err := New(name, o.reconcile, opts)
	if err != nil {
		return nil, err
	}
	if err := c.watch(informer, nil, o.observe); err != nil {
		return nil, err
	}
	o.dispatcher, c.journal = c.dispatcher, o.journal
	return c, nil
}

// objects feeds a Handler from a journal, one event a run, so that each event
// has its own attempts and timeout.
type objects[T metav1.Object] struct {
	dispatcher *dispatcher[cache.ObjectName]
	handler    Handler[T]
	onDrop     func(cache.ObjectName, error)
	journal    *journal[T]
}

func (o *objects[T]) observe(e event[T]) {
	// Later updates merge into a creation, so one that no func takes would swallow them.
	if e.kind == resync || e.isCreation() && o.handler.Created == nil {
		return
	}
	name := cache.MetaObjectToName(e.cur)
	// Write and add in one step. If a retry began between the two, it would handle
	// a deletion and count its failure among those of the earlier event.
	o.journal.write(name, e, func() { o.dispatcher.add(name, e.causeForOwnKey()) })
}

func (o *objects[T]) reconcile(ctx context.Context, name cache.ObjectName) (Result, error) {
	e, ok := o.journal.begin(name)
	if !ok {
		return Result{}, nil
	}
	if err := o.handler.call(ctx, e); err != nil {
		return Result{}, err
	}
	if more := o.journal.commit(name); more {
		o.dispatcher.addFromRun(name, queue.Changed)
	}
	return Result{}, nil
}

func (o *objects[T]) drop(name cache.ObjectName, err error) {
	if nextObject := o.journal.abandon(name); nextObject {
		o.dispatcher.addFromRun(name, queue.Replaced)
	}
	if o.onDrop != nil {
		o.onDrop(name, err)
	}
}

func (h Handler[T]) call(ctx context.Context, e event[T]) error {
	switch {
	case e.isCreation():
		return h.Created(ctx, e.cur)
	case e.kind == updated && h.Updated != nil:
		return h.Updated(ctx, e.old, e.cur)
	case e.kind == deleted && h.Deleted != nil:
		return h.Deleted(ctx, e.cur)
	}
	return nil
}
