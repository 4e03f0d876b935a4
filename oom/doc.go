// Package oom reports OOM kills and memory evictions, once each, with their pods.
//
// An [Observer] reads Pods and Events: through its own watches ([Observer.Run]), through
// your informers ([Observer.RunFrom]), or as an informer's handler. On a node it can also
// read the kernel's log ([Options.Kernel]), which shows most kills at once, and shows those
// that the API never does. [Observer.Records] hands out a [Record] for each.
//
// # Guarantees
//
//   - One kill gives one record, whichever source shows it first and however often. It
//     has the request and limit of the instance that was hit. No correction follows.
//   - A kill of all of a container's processes is one kill. A pod's sandbox is reported
//     once, however often it is killed.
//   - A pod's eviction is reported once, from its Event or its status, whichever comes
//     first.
//   - A kill is tied to a pod only by its status, its Event or its cgroup. A kill in the
//     log that cannot be tied to one is counted, and never guessed.
//   - What happened before Run began is history, and is reported only from
//     [Options.Since] on. For the handler methods, history is the initial list, and what
//     an older pod shows from before [New] when it is added later.
//   - A record's ID is the same in every process that has the same sources, and that of
//     a [Killed] is the same from either source. With an overlapping Since, a consumer
//     that takes over misses nothing still visible and can drop repeats.
//   - The handler methods never wait for the consumer and never panic. An update that
//     shows no kill or eviction, and keeps the pod's UID and controller, allocates
//     nothing and takes no lock. A line of the log that is no kill allocates nothing.
//   - Records come out in the order in which they were decided. Past
//     [Options.MaxPending], new ones are dropped, counted and logged.
//   - What is remembered of a pod is bounded, and goes after the pod does.
//   - Every method is safe for concurrent use. Only Run and RunFrom start goroutines.
//
// docs/oom.md says what each source cannot show.
package oom

// The files, in reading order.
//
// What the sources say:
//
//	record.go, scope.go       what comes out, and of which pods
//	pod.go, resources.go      a pod's identity, roles and memory
//	trimmed.go                what Run keeps of a pod's last version
//	status.go                 kills in a pod's status
//	offenders.go, eviction.go evictions, and whom they blame
//	event.go                  evictions and killed sandboxes in Events
//	kernellog.go              the kernel's log, which internal/kmsg reads
//
// The core, which does no I/O and is told the time:
//
//	findings.go, history.go   what a step finds, and whether that is news
//	killset.go, instances.go  a pod's kills, and the runs of its containers
//	podstate.go, podtable.go  what is remembered of each pod, and for how long
//	logkill.go, loggaps.go    a kill from the log, and what the log has missed
//	settle.go, merger.go      one record from two sources: the rules, and the waiting
//	tracker.go                the steps: a pod, an Event, kills from the log
//
// The output, and what drives it all:
//
//	queue.go, metrics.go      records for the consumer, and counts
//	observer.go, handler.go   the Observer, and its methods for informers
//	follow_api.go             the watches of Pods and Events
//	follow_kernel.go          the reading of the log
//	run.go                    Run and RunFrom
