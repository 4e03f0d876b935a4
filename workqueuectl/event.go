package workqueuectl

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/workqueuectl/internal/queue"
)

// An event is one notification of an informer, with its type checked.
type event[T metav1.Object] struct {
	kind eventKind
	old  T // updates and resyncs only
	cur  T // for a deletion, the last known state
}

type eventKind uint8

const (
	initial eventKind = iota // an object of the initial list
	created
	updated
	resync // an update that changed nothing
	deleted
)

func (e event[T]) isCreation() bool { return e.kind == initial || e.kind == created }

func (e event[T]) hasOld() bool { return e.kind == updated || e.kind == resync }

// cause is what e asks of a key that depends on its object, such as the owner's.
func (e event[T]) cause() queue.Cause {
	switch e.kind {
	case initial:
		return queue.Listed
	case resync:
		return queue.Resynced
	default:
		return queue.Changed
	}
}

// causeForOwnKey is what e asks of the key that names its object.
func (e event[T]) causeForOwnKey() queue.Cause {
	switch {
	case e.kind == created, e.kind == deleted:
		return queue.Replaced
	case e.kind != updated:
		return e.cause()
	case e.old.GetDeletionTimestamp() == nil && e.cur.GetDeletionTimestamp() != nil:
		return queue.Urgent // this happens once in an object's life, so it cannot loop
	case e.old.GetGeneration() != e.cur.GetGeneration():
		return queue.SpecChanged
	default:
		return queue.Changed
	}
}
