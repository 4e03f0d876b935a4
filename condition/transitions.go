package condition

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxTransitions bounds what a stuck OnTransition can cost.
const maxTransitions = 16384

type transition struct{ old, cur Condition }

type transitionQueue []transition

// add queues a change. A full queue merges it into the last of its type, so that
// each call still starts from the status at which the one before it ended.
func (q *transitionQueue) add(t transition) {
	if len(*q) >= maxTransitions {
		for i := range slices.Backward(*q) {
			if last := &(*q)[i]; last.cur.Type == t.cur.Type {
				if last.cur = t.cur; last.old.Status == t.cur.Status {
					*q = slices.Delete(*q, i, i+1)
				}
				return
			}
		}
	}
	*q = append(*q, t)
}

// transitions holds the changes of status that OnTransition has yet to hear.
type transitions struct {
	enabled bool // there is an OnTransition
	ready   transitionQueue
	held    transitionQueue // of types for which we do not know yet what the Node had
}

// release makes the held changes ready. The first of each type now starts from what
// node has, and is dropped if that is no change.
func (ts *transitions) release(node *snapshot) {
	started := map[corev1.NodeConditionType]bool{}
	for _, t := range ts.held {
		if !started[t.cur.Type] {
			t.old = node.find(t.cur.Type).condition()
		}
		if t.old.Status != t.cur.Status {
			started[t.cur.Type] = true
			ts.ready.add(t)
		}
	}
	ts.held = nil
}

// dropHeld is for a type that will never be written.
func (ts *transitions) dropHeld(typ corev1.NodeConditionType) {
	ts.held = slices.DeleteFunc(ts.held, func(t transition) bool { return t.cur.Type == typ })
}

func (ts *transitions) take() []transition {
	ready := ts.ready
	ts.ready = nil
	return ready
}
