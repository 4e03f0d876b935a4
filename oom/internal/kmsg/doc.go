// Package kmsg reads the kernel's log as a stream of OOM kills. It knows how the
// kubelet names cgroups, and nothing of the API.
//
// The files, in reading order:
//
//	stamps.go    the wall time of a record's stamp
//	record.go    the format of /dev/kmsg
//	cgroup.go    the pod and container in a cgroup's path
//	parser.go    the reports of the OOM killer
//	overrun.go   the errors for records that were overwritten
//	poller.go    the log through syslog(2), in the format of /dev/kmsg
//	*_linux.go   the device and the system calls
package kmsg
