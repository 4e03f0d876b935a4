// Package cniconf reads a node's CNI configuration, and says which networks use the
// host-local IPAM plugin, where their folders are and which ranges they have.
//
// The CNI project's library parses the files, as it does for the runtime. What
// host-local is finally given depends on the plugin that calls it, and that
// knowledge is here.
//
// The files, in reading order:
//
//	root.go     the node's files, under the folder where they are mounted
//	range.go    a range, with host-local's defaults and checks
//	network.go  a network, and ranges that come from the Node
//	load.go     one file, as the runtime loads it
//	flannel.go  flannel's subnet file
//	plugin.go   the host-local configuration that one plugin makes
//	multus.go   the networks to which Multus delegates
//	read.go     the whole folder, and which network is the primary one
package cniconf
