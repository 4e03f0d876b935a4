package scenario

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

const tracing = "/sys/kernel/tracing/"

// The tracepoint oom:mark_victim names a victim but not its cgroup, and also fires for
// a process that was exiting anyway. These probes add what it lacks.
var probes = []string{
	"p:nodekit/killer_runs oom_kill_process limit=oc->memcg->css.cgroup->kn->name:string",
	"p:nodekit/report dump_header", // the rate limit let the report through
	"p:nodekit/kill __oom_kill_process process=victim->tgid" +
		" cgroup=victim->cgroups->dfl_cgrp->kn->name:string parent=victim->cgroups->dfl_cgrp->kn->parent->name:string",
}

// traceKernel starts the recorders of the truth, which does not depend on the log's text.
func (s *stage) traceKernel() {
	s.write(tracing+"trace_clock", "tai") // the wall clock, since the guest knows no leap seconds
	s.write(tracing+"kprobe_events", strings.Join(probes, "\n")+"\n")
	s.write(tracing+"events/nodekit/enable", "1")
	s.write(tracing+"events/oom/mark_victim/enable", "1")
	go s.copyForever(capture.Trace, tracing+"trace_pipe")
	go s.copyForever(capture.KernelLog, "/dev/kmsg")
	s.daemon(capture.RuntimeEvents, "ctr", "-n", "k8s.io", "events")
}

func (s *stage) copyForever(name, path string) {
	from, err := os.Open(path)
	s.check(err)
	to := s.create(name)
	for err == nil || errors.Is(err, syscall.EPIPE) { // an overrun of the log
		_, err = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}) // trace_pipe holds back a splice until a page is full
	}
	s.check(err)
}

// printk writes each line to the kernel's log, as user space can.
func (s *stage) printk(lines ...string) {
	for _, line := range lines {
		s.write("/dev/kmsg", line+"\n")
	}
}
