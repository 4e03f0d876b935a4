package oomcase

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A KernelLog is an oom.KernelLog that gives what a test writes to it.
type KernelLog struct {
	boot   time.Time
	reads  chan read
	closed chan struct{}
	once   sync.Once
	unread string
}

type read struct {
	text string
	err  error
}

// NewKernelLog returns an empty log of a node that started at boot.
func NewKernelLog(boot time.Time) *KernelLog {
	return &KernelLog{boot: boot, reads: make(chan read, 10_000), closed: make(chan struct{})}
}

// Append adds text that is in the format of /dev/kmsg already.
func (l *KernelLog) Append(text string) { l.reads <- read{text: text} }

// Print adds the kernel's messages, each for a Read of its own as on a real node.
func (l *KernelLog) Print(at time.Time, messages ...string) {
	for _, message := range messages {
		l.Append(Kmsg(at.Sub(l.boot), message))
	}
}

// Fail has one Read return err.
func (l *KernelLog) Fail(err error) { l.reads <- read{err: err} }

// Time returns the wall time of a stamp.
func (l *KernelLog) Time(sinceBoot time.Duration) time.Time { return l.boot.Add(sinceBoot) }

// Read waits for the next text or error.
func (l *KernelLog) Read(buffer []byte) (int, error) {
	if l.unread == "" {
		select {
		case <-l.closed:
			return 0, fs.ErrClosed
		case next := <-l.reads:
			if l.unread = next.text; next.err != nil {
				return 0, next.err
			}
		}
	}
	n := copy(buffer, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

// Close ends a Read that waits.
func (l *KernelLog) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Closed reports whether Close has been called.
func (l *KernelLog) Closed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

// Kmsg returns the kernel's messages as records of /dev/kmsg with that stamp.
func Kmsg(stamp time.Duration, messages ...string) string {
	var out strings.Builder
	for _, message := range messages {
		fmt.Fprintf(&out, "3,1,%d,-;%s\n", stamp.Microseconds(), message)
	}
	return out.String()
}

// PodCgroup returns the cgroup of a Burstable pod under cgroupfs.
func PodCgroup(pod *corev1.Pod) string { return "/kubepods/burstable/pod" + string(pod.UID) }

// Cgroup returns that of the instance that the pod's first container status names.
func Cgroup(pod *corev1.Pod) string {
	_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	return PodCgroup(pod) + "/" + id
}

// A Victim is a process that the kernel kills.
type Victim struct {
	Cgroup string
	// Limit is the cgroup whose limit was reached. If it is empty, the node ran out.
	Limit    string
	PID      int
	Name     string
	ScoreAdj int
}

// Worker returns a process named "worker" in the pod's first container, killed at the
// container's limit.
func Worker(pod *corev1.Pod, pid int) Victim {
	return Victim{Cgroup: Cgroup(pod), Limit: Cgroup(pod), PID: pid, Name: "worker", ScoreAdj: 900}
}

// Line returns the message that names the victim. It is all that is left of a report
// under the kernel's rate limit.
func (v Victim) Line() string {
	cause := "Memory cgroup out of memory"
	if v.Limit == "" {
		cause = "Out of memory"
	}
	return fmt.Sprintf("%s: Killed process %d (%s) total-vm:900000kB, anon-rss:130000kB, file-rss:800kB, shmem-rss:0kB, UID:0 pgtables:300kB oom_score_adj:%d",
		cause, v.PID, v.Name, v.ScoreAdj)
}

// Report returns the messages that matter of a kill of this process alone.
func (v Victim) Report() []string {
	constraint, limit := "MEMCG", "oom_memcg="+v.Limit
	if v.Limit == "" {
		constraint, limit = "NONE", "global_oom"
	}
	return []string{
		"invoker invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0",
		fmt.Sprintf("oom-kill:constraint=CONSTRAINT_%s,nodemask=(null),cpuset=other,mems_allowed=0,%s,task_memcg=%s,task=%s,pid=%d,uid=0",
			constraint, limit, v.Cgroup, v.Name, v.PID),
		v.Line(),
	}
}

// GroupLine returns the message that says that all processes in cgroup are killed.
func GroupLine(cgroup string) string {
	return "Tasks in " + cgroup + " are going to be killed due to memory.oom.group set"
}

// GroupReport returns the messages of a kill of the victim's whole cgroup.
func (v Victim) GroupReport() []string {
	sibling := v
	sibling.PID, sibling.Name = v.PID+1, "sibling"
	return append(v.Report(), GroupLine(v.Cgroup), sibling.Line(), v.Line())
}
