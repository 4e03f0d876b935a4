// Package oom reports every OOM kill and memory eviction that the Kubernetes API
// shows, once each.
//
// An [Observer] takes Pods and Events, either as the handler of informers that
// you already have or from its own [Observer.Run], and hands out a [Record] for
// each kill and each evicted container through [Observer.Records].
//
// # Guarantees
//
//   - A kill is reported once, however often and wherever the pod's status shows
//     it, with the request and limit of the instance that died.
//   - A pod's eviction is reported once, from its Event or its status, whichever
//     comes first.
//   - The initial list is history. Of that, only what happened at or after
//     [Options.Since] is reported.
//   - A record's ID is the same in every process. With an overlapping Since, a
//     consumer that takes over misses nothing still visible and can drop repeats.
//   - The handler methods never wait for the consumer and never panic. An update
//     that shows no kill or eviction, and keeps the pod's UID and controller,
//     allocates nothing and takes no lock.
//   - Records come out in the order in which they were found. Past
//     [Options.MaxPending], new ones are dropped, counted and logged.
//   - What is remembered of a pod is bounded, and goes after the pod does.
//   - Every method is safe for concurrent use. Only Run starts goroutines.
//
// # What the API does not show
//
// A pod's status has no trace of a child process killed in a container that
// survives, of an OOM that the runtime labels Error, of a killed sandbox, or of
// kills that were overwritten between two status updates. It can also state a
// limit that the kubelet had not yet applied.
package oom
