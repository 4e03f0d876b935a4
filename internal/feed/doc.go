// Package feed follows one kind of API object, through a watch of its own or the
// caller's informer, and hands each version to a [Handler].
//
// Its own watch differs from an informer in that it keeps only what the handler
// wants of each object, waits on the caller's clock, uses one goroutine, and knows
// when it is blind. docs/architecture.md explains the checks and what they cost.
//
// The files, in reading order:
//
//	source.go    what to follow, and the Handler
//	store.go     what is kept of each object
//	pacer.go     how long to wait after a failure
//	lister.go    paged lists, and the probe that compares one with the store
//	watcher.go   one watch, from its opening to its end
//	follower.go  the loop of lists and watches
//	informer.go  the caller's informer in place of that loop
//	feed.go      the Feed, which runs one or the other
package feed
