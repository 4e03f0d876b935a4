// Package nodekit makes one agent out of the library's parts. [Group] runs them
// and stops them in order, and [WatchNode] and [WatchPods] let them share a watch.
//
// The parts are in packages of their own, and none needs this one:
//
//   - condition keeps conditions on a Node, and runs the checks behind them.
//   - oom reports each OOM kill and memory eviction once.
//   - ipmetrics measures the use, reuse and leaks of pod addresses.
//   - workqueuectl runs a function for each key that changes.
//   - backoff delays each failing key, and clock is the time that they all run on.
//
// # What every part guarantees
//
//   - New checks its arguments and starts nothing.
//   - Run blocks until its context ends, and can be called once. It joins the
//     goroutines that it started, and returns an error if work was lost.
//   - HasSynced turns true when the first full read of every source is done, and
//     stays true.
//   - Err is nil only while the part runs and what it reports is current. Otherwise
//     it says why: the part has not started, has not synced, has stopped, cannot read
//     a source or cannot make a write. It suits a readiness probe.
//   - A part passes on the Err of an informer that has such a method, as a [Watch]
//     does. Of any other informer it knows only whether it has synced or stopped.
//   - One gauge is 1 exactly while Err is nil. Outside Run, a part exports that
//     gauge, its counters and its histograms, and no other gauge.
//   - Logs go to the logger of Run's context. A healthy part logs nothing at V(0).
//     A failure that repeats is logged at once and then at most once a minute, with
//     control characters escaped.
package nodekit
