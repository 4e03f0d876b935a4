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
//     succeeds, unless Options.MaxAttempts or a backoff.Permanent error drops it.
//   - Events do not defeat the backoff. Only [Controller.AddNow] does, and a new
//     generation, new UID or deletion of the key's own object.
//   - A run replaces the retry or requeue that the run before it scheduled.
//   - Changes go ahead of initial lists and resyncs, which still get at least one
//     run in eight. Within each of the two lanes, keys run in order of arrival.
//   - No key runs before every informer has delivered its initial list, or after
//     Run's context has ended. When Run returns, no handler is running.
//   - Memory follows the keys that have something to come, not those seen.
package workqueuectl
