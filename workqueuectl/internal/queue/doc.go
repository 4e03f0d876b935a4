// Package queue holds the rules for when each key of a controller runs.
//
// It has no lock and no goroutine. The caller serialises its calls, passes the
// time in, and calls [Queue.Advance] at the instant that [Queue.NextWake] gives.
//
// The path of a healthy key calls no plain function of this package, only generic
// ones. It is compiled in the user's package, where the plain ones are not inlined.
//
// Each file uses only those before it:
//
//	instant.go, cause.go    the time, and the reasons to add a key
//	record.go, list.go      what is known of one key, and a list of such records
//	spares.go, timers.go    records for reuse, and records that wait for a time
//	bucket.go, lanes.go     the rate limits, and which ready key runs next
//	queue.go                the Queue, and the moves that keep its parts in step
//	add.go, run.go          the rules for an add and for the end of a run
//	inspect.go              questions about the queue
package queue
