package demo

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// A Kernel is a log in the format of /dev/kmsg, which the story writes.
type Kernel struct {
	*io.PipeReader
	writer  *io.PipeWriter
	boot    time.Time
	records int
}

func newKernel() *Kernel {
	reader, writer := io.Pipe()
	return &Kernel{PipeReader: reader, writer: writer, boot: time.Now()}
}

// Time returns the wall time of a record's stamp.
func (k *Kernel) Time(sinceBoot time.Duration) time.Time { return k.boot.Add(sinceBoot) }

// kill logs the kill of a process and, if group is set, of its whole container.
func (k *Kernel) kill(podCgroup, container, process string, group bool) error {
	cgroup, pid := podCgroup+"/"+container, 4000+k.records
	lines := []string{
		fmt.Sprintf("oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg=%s,task_memcg=%[1]s,task=%s,pid=%d,uid=0", cgroup, process, pid),
		fmt.Sprintf("Memory cgroup out of memory: Killed process %d (%s) total-vm:90000kB, anon-rss:60000kB, file-rss:0kB, shmem-rss:0kB, UID:0 pgtables:180kB oom_score_adj:990", pid, process),
	}
	if group {
		lines = append(lines, "Tasks in "+cgroup+" are going to be killed due to memory.oom.group set")
	}
	var report strings.Builder
	for _, line := range lines {
		k.records++
		fmt.Fprintf(&report, "3,%d,%d,-;%s\n", k.records, time.Since(k.boot).Microseconds(), line)
	}
	_, err := io.WriteString(k.writer, report.String())
	return err
}
