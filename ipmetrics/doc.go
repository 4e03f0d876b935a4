// Package ipmetrics reports the use, reuse and leaks of pod IP addresses on one node.
// It follows the folders in which the host-local IPAM plugin keeps a file for each
// address, and gives the figures to Prometheus or as a [Snapshot].
//
// A [Set] reads the node's CNI configuration and follows every network, with no other
// set-up. A [Collector] follows one folder that the caller names. [Discover] only
// reads the configuration.
//
// # Guarantees
//
//   - The node's files are only read. The plugin's lock is never taken, and no file
//     can make us wait or read without bound.
//   - After any changes the figures equal those of a fresh scan, even if events were
//     lost or the folder was missing, removed, renamed or replaced. A change that
//     raises no event is found by a scan every 30 seconds. If no watch can be had,
//     the folder is scanned every 2 seconds until one can.
//   - A figure that is not known is absent, and none is NaN or a stand-in value.
//     A figure that depends on the Pods or the Node is unknown while their watch
//     fails or is blind.
//   - A scan counts no allocation that an event also counts. A reuse interval is
//     counted only if both of its ends were seen as they happened.
//   - Healthy churn shows no faults. A half-finished allocation counts as one only
//     after ten seconds, and an address as leaked after five minutes.
//   - A broken configuration file or a stray folder hides no other network.
//   - An allocation, a Snapshot and a scrape cost the same however many addresses are
//     in use, apart from the list of suspects. A Snapshot and a scrape do no I/O.
//   - Every method is safe for concurrent use, and the Collectors of several networks
//     can share a registry.
//   - Memory follows the most files and pods that there were at one time, plus five
//     minutes of changes and at most 4,096 released addresses for each family.
package ipmetrics

// The files, in reading order. None refers to a later one.
//
// What users give and get:
//
//	family.go     IPv4 and IPv6 as an index
//	range.go      a range of the configuration
//	options.go    Options, and their checks
//	discover.go   Host, Network and Discover
//	usage.go      the figures of one address family
//	snapshot.go   the figures of one network
//
// The core, which does no I/O and is told the time:
//
//	aging.go      a set that counts its long-standing members
//	reuse.go      the time from release to reuse
//	figures.go    what the core gives to a Snapshot or a scrape
//	pool.go       ranges, and how much of them is taken
//	ledger.go     files and their owners
//	pod.go        what a Pod says of its addresses
//	cluster.go    what the API server has told us
//	leaks.go      files compared with pods
//	network.go    all of that for one network, and how each change reaches it
//	assess.go     which of a network's figures are known
//
// The output, and what runs it all:
//
//	metrics.go    our metrics
//	netd.go       the same under netd's names
//	monitor.go    the lock, the watches and the health that a Collector and a Set share
//	collector.go  one folder
//	survey.go     the networks that a node has at one moment
//	set.go        every network of a node
