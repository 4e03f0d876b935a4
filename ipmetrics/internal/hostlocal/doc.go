// Package hostlocal reads and follows the folder in which the host-local IPAM plugin
// keeps a file for each address of a network. It turns scans and file events into
// one stream of changes, in which each allocation and release appears once.
//
// The files, in reading order:
//
//	read_*.go   reading the start of a file, with few system calls
//	file.go     the names and contents of the plugin's files
//	scan.go     reading a whole folder
//	datadir.go  finding the folders of networks
//	watch.go    the kernel's events
//	update.go   what the caller is told
//	mirror.go   our copy of the folder, and the changes that keep it equal
//	pulse.go    noticing that events are handled late
//	follow.go   the loop of scans and events
package hostlocal
