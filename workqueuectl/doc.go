// Package workqueuectl is a queue-driven controller: it calls a function for
// each key that changes, and again until that succeeds.
//
// [New] takes the function. Keys come from [Controller.Add], or from informers
// through [WatchSelf], [WatchOwned] and [WatchMapped]. [ForObjects] is for
// handlers that want the objects, and what happened to them, instead of keys.
//
// # Guarantees
//
//   - A key never runs twice at once. Adds before a run merge into it, and adds
//     during a run cause one more.
//   - A failure, which includes a panic, is retried with backoff until it
//     succeeds. Options.MaxAttempts drops the key instead, and so does an error
//     whose parts are all backoff.Permanent.
//   - A run replaces the retry or requeue that the run before it scheduled, but
//     leaves a pending [Controller.AddAfter].
//   - Options.RetryRate limits the retries that fail again, across all keys. A
//     retry that succeeds gives its token back, so after an outage the backlog
//     runs at full speed. A key that is not failing never waits for that limit.
//   - Ready keys stand in four lanes, each in order of arrival. Changes go first,
//     then early runs of failing keys, then initial lists and resyncs, then
//     retries. No lane starves: each gets about one in eight of the runs that it
//     could have had, and initial lists and resyncs at least that.
//   - No key runs before every informer has delivered its initial list, or after
//     Run's context has ended. When Run returns, no handler is running.
//   - Memory follows the keys that have something to come, not those seen.
//
// # Events for a failing key
//
// An event or [Controller.Add] is never lost: at the latest, the key's next retry
// is the run for it. These rules say when the key runs sooner.
//
//   - An event during a failing run, or within a second after it, may be the
//     handler's own write. It waits for the backoff. If that run dropped the key,
//     the event brings it back after the backoff, which goes on growing.
//   - Any other change is lone if the key has had no such change for Retry.Max.
//     A lone change runs the key early, but not before a backoff.RetryAfter
//     allows. So a fix is tried soon, and a stream of changes counts only once.
//   - Outside that second, a new generation of the key's own object always runs it
//     early. Resyncs and [Controller.AddAfter] never do.
//   - An early run needs a token of RetryRate, which it gets ahead of timed retries.
//   - [Controller.AddNow] and the start of a deletion of the key's own object run
//     the key at once, with no token. So do its deletion and a new UID, which also
//     clear the failures.
package workqueuectl

// Each file uses only those before it:
//
//	options.go                          what the user chooses
//	event.go, informer.go, notify.go    from an informer's notifications to typed events
//	stats.go, dispatcher.go             the lock, the clock and the counters around internal/queue
//	worker.go                           one run of the user's function, and its verdict
//	metrics.go                          the dispatcher's figures, for Prometheus
//	controller.go, keys.go              New and health; the methods that take a key
//	drain.go, run.go                    the life cycle
//	watch.go                            from events to keys
//	journal.go, objects.go              from events to calls of a Handler
