package condition

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// holds reports whether setting c would do nothing, whatever the time.
func (s *state) holds(c *Condition) bool {
	if c.TTL != 0 {
		return false
	}
	e := s.byType[c.Type]
	return e != nil && e.live() && e.TTL == 0 && e.Status == c.Status && e.Reason == c.Reason && e.Message == c.Message
}

func (s *state) set(c *Condition, now time.Time) error {
	if err := c.check(); err != nil {
		return err
	}
	e := s.byType[c.Type]
	if e == nil {
		var err error
		if e, err = s.add(c.Type); err != nil {
			return err
		}
	}
	c.Reason = e.reasons.clean(c.Reason, maxReasonBytes)
	c.Message = e.messages.clean(c.Message, maxMessageBytes)
	if c.Since.IsZero() {
		c.Since = now
	}
	s.update(e, c)

	if c.TTL > 0 {
		e.expiresAt = now.Add(c.TTL)
		if e.expiresAt.Before(s.nextExpiry) {
			s.nextExpiry, s.replan = e.expiresAt, true
		}
	}
	return nil
}

// removedFor is how long a removed type is remembered. That is longer than its
// pace lasts, which one that comes and goes must not escape, and than a lost write
// can take to land.
const removedFor = 10 * time.Minute

func (s *state) remove(typ corev1.NodeConditionType, now time.Time) error {
	e, repeated := s.byType[typ]
	if !repeated {
		var err error
		if e, err = s.add(typ); err != nil {
			return err
		}
	}
	e.mayAdopt, e.forgetAt = false, now.Add(removedFor)
	// What we know of the Node may lag, so it spares only a repeat its write.
	switch _, onNode := s.node.find(typ); {
	case e.live():
		s.update(e, &Condition{Type: typ})
	case !repeated || onNode || s.stale || !s.watch.open:
		s.touch(e)
	}
	return nil
}

// expire turns the conditions whose TTL has passed to Unknown, oldest first.
func (s *state) expire(now time.Time) {
	for !now.Before(s.nextExpiry) {
		s.nextExpiry = never
		if len(s.entries) == 0 {
			return
		}
		e := slices.MinFunc(s.entries, func(a, b *entry) int { return a.expiresAt.Compare(b.expiresAt) })
		s.nextExpiry = e.expiresAt
		if !now.Before(e.expiresAt) {
			s.update(e, &Condition{
				Type:    e.Type,
				Status:  corev1.ConditionUnknown,
				Reason:  "TTLExpired",
				Message: fmt.Sprintf("No report for %v", e.TTL),
				Since:   e.expiresAt,
				TTL:     e.TTL,
			})
		}
	}
}

// update makes next the wanted condition, and stops the countdown of its TTL.
func (s *state) update(e *entry, next *Condition) {
	e.expiresAt = never
	if next.Status != e.Status {
		old := e.Condition
		e.mayAdopt = e.mayAdopt && !e.live() // we have seen it change
		e.Condition = *next
		s.adoptSince(e)
		s.touch(e)
		s.transitions.add(&old, &e.Condition)
		return
	}
	if next.Reason != e.Reason || next.Message != e.Message {
		s.touch(e)
	}
	e.Reason, e.Message, e.TTL = next.Reason, next.Message, next.TTL
}

// touch has the next write carry a change of e.
func (s *state) touch(e *entry) {
	s.replan = s.replan || !s.changed(e)
	s.revision++
	e.revision = s.revision
}

func (s *state) add(typ corev1.NodeConditionType) (*entry, error) {
	if err := checkType(typ); err != nil {
		return nil, err
	}
	if len(s.entries) == maxTypes {
		s.dropRemoved(never)
	}
	if len(s.entries) == maxTypes {
		return nil, fmt.Errorf("condition: no room for %q: %d types are set or still to be removed", typ, maxTypes)
	}
	e := &entry{Type: typ, expiresAt: never, mayAdopt: true}
	i, _ := slices.BinarySearchFunc(s.entries, e, func(a, b *entry) int { return cmp.Compare(a.Type, b.Type) })
	s.entries = slices.Insert(s.entries, i, e)
	s.byType[typ] = e
	return e, nil
}

// dropRemoved forgets the types that have long been gone from the Node.
func (s *state) dropRemoved(now time.Time) {
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		gone := !e.live() && !s.changed(e) && !now.Before(e.forgetAt)
		if gone {
			delete(s.byType, e.Type)
		}
		return gone
	})
}

func (s *state) list() []Condition {
	conditions := make([]Condition, 0, len(s.entries))
	for _, e := range s.entries {
		if e.live() {
			conditions = append(conditions, e.Condition)
		}
	}
	return conditions
}
