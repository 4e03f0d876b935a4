package condition

import "time"

// A progress says how far the writes of one type have come.
type progress struct {
	wanted    *entry
	forgotten bool // the Manager has let go of the type

	unstored change // a request has carried it, and none has stored it
	written  record // what the Node should have until the next write; zero if we are not sure
	drifted  bool   // the Node has something else
	refusal  error  // why the server does not take this type, though it takes others
	urgent   bool   // a Flush waits for its next write

	pace     typePace
	conflict conflict

	// The numbers of the last requests that carried it, stored it, and were refused.
	sentIn, storedIn, refusedIn uint64
}

// pending reports whether the Node is known to lack what is wanted.
func (p *progress) pending() bool {
	return p.wanted.unsent != noChange || p.unstored != noChange || p.drifted
}

// writable reports whether a request has anything to say about the type.
func (p *progress) writable() bool {
	return !p.forgotten && (p.wanted.hasStatus() || p.pending() || p.refusal != nil)
}

// priorityAt returns when the type needs a write for more than a change of text.
func (p *progress) priorityAt() time.Time {
	if p.urgent || p.unstored != noChange && p.refusal == nil {
		return atOnce
	}
	at := never
	if p.wanted.unsent == statusChange {
		at = p.pace.statusReadyAt()
	}
	if p.drifted && p.refusal == nil {
		at = earlier(at, p.conflict.repairAt)
	}
	return at
}

// send notes that a request carries the type, and returns what it carries.
func (p *progress) send(number uint64, now time.Time) record {
	switch p.wanted.unsent {
	case statusChange:
		p.pace.takeForStatus(now)
	case textChange:
		p.pace.takeForText(now)
	}
	p.unstored, p.wanted.unsent = max(p.unstored, p.wanted.unsent), noChange
	p.sentIn, p.urgent = number, false
	return recordOf(&p.wanted.Condition)
}

// compare finds out whether someone else has changed the type on the Node.
func (p *progress) compare(actual record, now time.Time) {
	if p.written == (record{}) {
		return
	}
	if actual != p.written && !p.drifted {
		p.conflict.recordOverwrite(now)
	}
	unchanged := p.wanted.unsent == noChange && p.unstored == noChange
	if p.conflict.active(now) && unchanged && actual.agreesButEarlier(p.written) {
		// Another Manager says the same, and saw it first.
		p.wanted.Since, p.written = actual.condition().Since, actual
	}
	p.drifted = actual != p.written
	p.urgent = p.urgent && p.pending()
}

// A ticket is one type for which a flush waits.
type ticket struct {
	*progress
	request uint64 // the number of the first request that can carry all that is awaited
}

func (t ticket) stored() bool {
	return t.forgotten || t.storedIn >= t.request || !t.pending() && !t.wanted.awaitsNode()
}
