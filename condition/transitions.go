package condition

import "slices"

// maxTransitions bounds what a stuck OnTransition can cost.
const maxTransitions = 16384

type transition struct{ old, cur Condition }

// transitions queues status changes for OnTransition.
type transitions struct {
	heard   bool // there is an OnTransition
	pending []transition
}

// add queues a change. A full queue merges it into the last of its type, so that
// each call still starts from the status at which the one before it ended.
func (q *transitions) add(old, cur *Condition) {
	if !q.heard {
		return
	}
	if len(q.pending) >= maxTransitions {
		for i := range slices.Backward(q.pending) {
			if last := &q.pending[i]; last.cur.Type == cur.Type {
				if last.cur = *cur; last.old.Status == cur.Status {
					q.pending = slices.Delete(q.pending, i, i+1)
				}
				return
			}
		}
	}
	q.pending = append(q.pending, transition{*old, *cur})
}

func (q *transitions) take() []transition {
	pending := q.pending
	q.pending = nil
	return pending
}
