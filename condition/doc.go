// Package condition keeps a set of conditions on one Node.
//
// Callers give a [Manager] checks to run, or tell it what is true as often as they
// like. The Manager decides when to write, and puts back what others change. It
// needs permission to patch nodes/status and to watch nodes.
//
// # Guarantees
//
//   - Set, Adopt, Remove, Release and AddCheck never wait for the network, and work
//     before Run. A change that they accept is stored or superseded, or else Run
//     returns an error. Stored means that the server's answer holds it.
//   - The first change goes out at once, and changes that arrive meanwhile share the
//     next write. A type that keeps changing causes 3 prompt writes and then one
//     every 5 seconds. A reason or message that keeps changing does not use up the
//     writes of a change of status. In all there are at most 5 writes in a burst,
//     and then one a second.
//   - After a restart, a type that is adopted or has a check keeps what the Node has
//     until there is a verdict. The transition time moves only when the status on the
//     Node changes.
//   - Only the types that the Manager was given are written. Other conditions keep
//     their content and their order.
//   - A condition that someone changes or removes is put back at once, and a removed
//     type that comes back is removed again. After 4 such repairs in quick succession
//     the Manager backs off.
//   - A type that admission refuses or alters keeps no other type from the Node.
//   - A probe that hangs or panics holds up no other check, and never has two calls
//     running.
//   - Neither an expiry nor a check without a verdict takes NetworkUnavailable from
//     True to Unknown, since that would lift the Node's taint.
//   - One request is in flight at a time. A failure is retried for ever, with a
//     backoff that neither Set nor Flush can shorten while the server fails as a whole.
//   - Every method is safe for concurrent use, also from OnTransition and from a probe.
package condition

// The files, in reading order. Each refers only to those above it.
//
//	condition.go, check.go, options.go  what callers pass in
//
// The core has no I/O and no goroutines, and is told the time:
//
//	pace.go         rate limits, and the backoff in a conflict with another writer
//	text.go         the limits on reasons and messages
//	snapshot.go     one version of the Node
//	transitions.go  the queue for OnTransition
//	verdict.go      from a probe's results to a status
//	wanted.go       what callers want the Node to have
//	observed.go     what the Node is known to have
//	progress.go     how far the writes of one type have come
//	schedule.go     which request goes next, and when
//	outcome.go      what the answer to a request changes in the schedule
//	state.go        the rules that join wanted, observed and schedule
//
// Around it:
//
//	wakeup.go, shared.go    the lock, and how goroutines wake one another
//	metrics.go              the state, for Prometheus
//	watch.go, checker.go    the sources: the Node's watch, and the probes
//	patch.go, writer.go     the output to the API server
//	announcer.go            the output to OnTransition
//	manager.go, run.go      the Manager
