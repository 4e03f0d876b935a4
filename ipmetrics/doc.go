// Package ipmetrics reports the use, reuse and leaks of pod IP addresses on one
// node. It follows the folder in which the host-local IPAM plugin keeps a file
// for each address of a network, and gives the figures to Prometheus or as a
// [Snapshot].
//
// # Guarantees
//
//   - The folder is only read. The plugin's lock is never taken, and no file can
//     make the collector wait or read without bound.
//   - After any changes the figures equal those of a fresh scan, even if events
//     were lost or the folder was missing, removed, renamed or replaced.
//   - An allocation costs the same however many addresses are in use.
//   - Healthy churn shows no faults: a half-finished allocation counts as one
//     only after ten seconds, and an address as leaked after five minutes.
//   - A figure that is not known is absent. None is NaN or a stand-in value, and
//     no reuse interval spans lost events.
//   - A scrape does no I/O. Every method is safe for concurrent use, and the
//     collectors of several networks can share a registry.
//   - Memory follows the most files and pods that there were at one time, plus at
//     most 4,096 released addresses of each family.
package ipmetrics
