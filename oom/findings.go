package oom

// findings is what one step of the tracker has for the consumer and the metrics.
type findings struct {
	// The records are first, if there are any, and then more. Most steps find one at
	// most, and that needs no allocation.
	first Record
	more  []Record

	// Kills in the kernel's log that give no record: of a process in no pod of the
	// scope, and those whose container cannot be known.
	outOfScope, unattributed int
}

func (f *findings) add(record Record) {
	if f.first.Kind == "" {
		f.first = record
	} else {
		f.more = append(f.more, record)
	}
}
