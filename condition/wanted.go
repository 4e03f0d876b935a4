package condition

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// wanted is what callers want the Node to have. It knows nothing of requests.
type wanted struct {
	entries     []*entry // sorted by type
	byType      map[corev1.NodeConditionType]*entry
	messages    messageBudget
	nextExpiry  time.Time // no TTL passes before this
	transitions transitions
	anyNew      bool // an entry may have isNew set
	moreToDo    bool // a write or an expiry may be due sooner than before; whoever plans them clears it
}

// A mode says where an entry's condition comes from.
type mode uint8

const (
	adopted mode = iota // from the Node, until there is a verdict
	stated              // from Set, a check or an expiry
	removed             // there is none, and the Node must have none
)

// A change says how much a condition has changed. The greater includes the less.
type change uint8

const (
	noChange change = iota
	textChange
	statusChange
)

// An entry is one type that the Manager looks after.
type entry struct {
	Condition // without a Status while there is none
	mode      mode
	checked   bool   // it has a Check
	unsent    change // since the last request that carried it; the schedule clears it

	// A new entry has not been compared with the Node yet. What depends on that waits here.
	isNew     bool
	flipped   bool // its status has changed, so the Node's transition time is out of date
	initial   *Condition
	undecided *verdict

	expiresAt         time.Time
	removedAt         time.Time
	reasons, messages cleaner
}

func (e *entry) hasStatus() bool { return e.Status != "" }

// holds reports whether setting c would do nothing, whatever the time.
func (e *entry) holds(c *Condition) bool {
	return e.mode == stated && !e.checked && e.TTL == 0 && c.TTL == 0 &&
		e.Status == c.Status && e.Reason == c.Reason && e.Message == c.Message
}

// awaitsNode reports whether e has something to say once the Node has been read.
func (e *entry) awaitsNode() bool { return e.initial != nil || e.undecided != nil }

func (w *wanted) add(typ corev1.NodeConditionType) *entry {
	e := &entry{Type: typ, isNew: true, expiresAt: never}
	i, _ := slices.BinarySearchFunc(w.entries, e, func(a, b *entry) int { return cmp.Compare(a.Type, b.Type) })
	w.entries = slices.Insert(w.entries, i, e)
	w.byType[typ] = e
	w.anyNew, w.moreToDo = true, true
	return e
}

func (w *wanted) forget(e *entry) {
	w.entries = slices.DeleteFunc(w.entries, func(other *entry) bool { return other == e })
	delete(w.byType, e.Type)
	w.messages.replace(e.Message, "")
	w.transitions.dropHeld(e.Type)
}

func (w *wanted) list() []Condition {
	conditions := make([]Condition, 0, len(w.entries))
	for _, e := range w.entries {
		if e.hasStatus() {
			conditions = append(conditions, e.Condition)
		}
	}
	return conditions
}

func (w *wanted) set(e *entry, c *Condition, now time.Time) {
	if e.mode != stated {
		// The first verdict is written even if the Node seems to have it already.
		e.mode, e.initial, e.undecided = stated, nil, nil
		w.markUnsent(e, textChange)
	}
	w.markUnsent(e, w.replace(e, c, now))
	w.startTTL(e, c.TTL, now)
}

func (w *wanted) remove(e *entry, now time.Time) {
	none := Condition{Type: e.Type}
	if e.isNew && !e.hasStatus() && e.mode != removed && w.transitions.enabled {
		w.transitions.held.add(transition{none, none}) // a change if the Node has the type
	}
	e.mode, e.initial, e.undecided, e.flipped = removed, nil, nil, true
	w.replace(e, &none, time.Time{}) // with no time, so that OnTransition gets only a Type
	e.expiresAt, e.removedAt = never, now
	w.markUnsent(e, statusChange)
}

// adopt has an entry without a status take the Node's, or else initial.
func (w *wanted) adopt(e *entry, initial Condition, now time.Time) {
	e.initial, e.isNew, w.anyNew, w.moreToDo = &initial, true, true, true
	w.startTTL(e, initial.TTL, now)
}

// judge applies a check's verdict, if that is enough to change the status.
func (w *wanted) judge(e *entry, v *verdict, now time.Time) {
	dependsOnNode := !v.decisive || v.Status == corev1.ConditionUnknown && e.Type == corev1.NodeNetworkUnavailable
	switch {
	case dependsOnNode && e.isNew && e.mode == adopted:
		e.undecided = v
	case v.appliesTo(e.Status):
		w.conclude(e, &v.Condition, now)
	}
}

// conclude is set for a condition that the Manager has arrived at itself.
func (w *wanted) conclude(e *entry, c *Condition, now time.Time) {
	if c.Status == corev1.ConditionUnknown && e.Type == corev1.NodeNetworkUnavailable && e.Status == corev1.ConditionTrue {
		// Only True taints the Node. Unknown would send pods to a node with no network.
		c.Status = corev1.ConditionTrue
	}
	w.set(e, c, now)
}

// compareNew finishes what the new entries were waiting for.
func (w *wanted) compareNew(node *snapshot, now time.Time) {
	if !w.anyNew {
		return
	}
	w.anyNew = false
	w.transitions.release(node)
	for _, e := range w.entries {
		if !e.isNew {
			continue
		}
		actual, initial, undecided := node.find(e.Type).condition(), e.initial, e.undecided
		e.isNew, e.initial, e.undecided = false, nil, nil
		switch {
		case e.mode == adopted && isStatus(actual.Status):
			e.Status, e.Since = actual.Status, cmp.Or(actual.Since, now) // not a transition
			w.replace(e, &actual, now)
		case initial != nil:
			w.markUnsent(e, w.replace(e, initial, now))
		case !e.flipped && actual.Status == e.Status && !actual.Since.IsZero():
			e.Since = actual.Since
		}
		w.expireBy(e.expiresAt)
		if undecided != nil {
			w.judge(e, undecided, now)
		}
	}
	w.expire(now)
}

// follow has an adopted entry take what the Node has now. That needs no write.
func (w *wanted) follow(e *entry, actual Condition, now time.Time) {
	w.replace(e, &actual, now)
	e.unsent = noChange
	if !actual.Since.IsZero() {
		e.Since = actual.Since
	}
}

// replace gives e the status and the text of next, and says what that has changed.
func (w *wanted) replace(e *entry, next *Condition, now time.Time) change {
	if next.Status == e.Status {
		return w.replaceText(e, next)
	}
	old := e.Condition
	w.replaceText(e, next)
	e.flipped = e.flipped || e.hasStatus()
	if e.Status, e.Since = next.Status, next.Since; e.Since.IsZero() {
		e.Since = now
	}
	if e.mode != adopted { // else its countdown goes on
		e.TTL = next.TTL
	}
	switch {
	case !w.transitions.enabled:
	case e.isNew:
		w.transitions.held.add(transition{old, e.Condition})
	default:
		w.transitions.ready.add(transition{old, e.Condition})
	}
	return statusChange
}

func (w *wanted) replaceText(e *entry, next *Condition) change {
	if next.Reason == e.Reason && next.Message == e.Message {
		return noChange // and so it is clean already
	}
	reason := e.reasons.clean(next.Reason, maxReasonBytes)
	message := e.messages.clean(next.Message, w.messages.limit(e.Message))
	if reason == e.Reason && message == e.Message {
		return noChange
	}
	w.messages.replace(e.Message, message)
	e.Reason, e.Message = reason, message
	return textChange
}

func (w *wanted) markUnsent(e *entry, c change) {
	if c > e.unsent {
		e.unsent, w.moreToDo = c, true
	}
}

func (w *wanted) startTTL(e *entry, ttl time.Duration, now time.Time) {
	e.TTL, e.expiresAt = ttl, never
	if ttl > 0 {
		e.expiresAt = now.Add(ttl)
		w.expireBy(e.expiresAt)
	}
}

func (w *wanted) expireBy(deadline time.Time) {
	if deadline.Before(w.nextExpiry) {
		w.nextExpiry, w.moreToDo = deadline, true
	}
}

// expire turns the conditions whose TTL has passed to Unknown, oldest first. One that
// is still to be adopted expires once it has been.
func (w *wanted) expire(now time.Time) {
	for !now.Before(w.nextExpiry) {
		var first *entry
		w.nextExpiry = never
		for _, e := range w.entries {
			if e.hasStatus() && e.expiresAt.Before(w.nextExpiry) {
				first, w.nextExpiry = e, e.expiresAt
			}
		}
		if now.Before(w.nextExpiry) {
			return
		}
		w.conclude(first, &Condition{
			Type:    first.Type,
			Status:  corev1.ConditionUnknown,
			Reason:  "TTLExpired",
			Message: fmt.Sprintf("No report for %v", first.TTL),
			Since:   first.expiresAt,
			TTL:     first.TTL,
		}, now)
		first.expiresAt = never
	}
}
