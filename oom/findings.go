package oom

// findings is what one step of the tracker has for the consumer and the metrics.
type findings struct {
	records []Record
	// Kills in the kernel's log that give no record: of a process in no pod of the
	// scope, and those whose container cannot be known.
	outOfScope, unattributed int
}
