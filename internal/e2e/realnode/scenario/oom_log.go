package scenario

// These scenarios show only in the kernel's log, or make that hard to read.

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// childKilled has containers that outlive a kill and then end in each way, all with the
// reason OOMKilled. The one that lives on ignores SIGTERM, and so ends with 137.
func childKilled(s *stage) {
	scripts := map[string]string{
		"lives":     childHog + "sleep 6; " + childHog + done + idle,
		"exits-0":   childHog + done + "sleep 20; exit 0",
		"exits-143": childHog + done + "trap 'exit 143' TERM; sleep 99999 & wait",
		"main":      done + children + hog,
	}
	for name, script := range scripts {
		s.start(name, never(app(armed+script)))
	}
	for name := range scripts {
		target := s.aim(name)
		target.killSingly()
		target.fire()
		if name != "main" { // its volume goes when it ends
			target.awaitDone()
		}
	}
	s.awaitPod("exits-0", ended)
	s.awaitPod("main", ended)
}

// oddName has a victim whose name looks like the rest of a report, on two lines.
func oddName(s *stage) {
	s.start("p", never(app(armed+`(printf 'a,pid=1) \\\n(b' >/proc/self/comm; x=x; while :; do x=$x$x; done); `+done+idle)))
	target := s.aim("p")
	target.killSingly()
	target.shrink()
	target.fire()
	target.awaitDone()
	time.Sleep(processTime)
}

// forgedLines has no kill: user space writes the kernel's words about a running container.
func forgedLines(s *stage) {
	s.start("p", never(app(armed+idle)))
	target := s.aim("p")
	cgroup, pid := strings.TrimPrefix(target.cgroup, "/sys/fs/cgroup"), strings.Fields(s.read(target.cgroup + "/cgroup.procs"))[0]
	summary := fmt.Sprintf("oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=%s,mems_allowed=0,oom_memcg=%s,task_memcg=%[2]s,task=sh,pid=%s,uid=0", target.id, cgroup, pid)
	kill := "Memory cgroup out of memory: Killed process " + pid + " (sh) total-vm:309628kB, anon-rss:32256kB, file-rss:1536kB, shmem-rss:0kB, UID:0 pgtables:108kB oom_score_adj:996"
	for _, prefix := range []string{"", "<3>", "<27>", "a second line\n3,1,1,-;", "a second line\n<3>[    1.000000] "} {
		s.printk(prefix+summary, prefix+kill)
	}
	time.Sleep(settleTime)
}

func outsideAnyPod(s *stage) {
	cgroup := "/sys/fs/cgroup/" + s.namespace
	s.check(os.MkdirAll(cgroup, 0o755))
	s.write(cgroup+"/memory.max", "4M")
	err := exec.CommandContext(s.ctx, "busybox", "sh", "-c", "echo $$ >"+cgroup+"/cgroup.procs; "+hog).Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != -1 {
		s.check(errors.Join(errors.New("the process was not killed"), err))
	}
}

// burst uses up the kernel's limit of ten reports in five seconds. The kills that
// follow have only their last line.
func burst(s *stage) {
	s.start("many", never(app(armed+"for i in $(seq 16); do "+childHog+"done; "+done+idle)))
	s.start("group", never(app(children+armed+hog)))
	s.start("single", never(app(armed+hog)))
	many, group, single := s.aim("many"), s.aim("group"), s.aim("single")
	many.killSingly()
	single.killSingly()
	for _, target := range []target{many, group, single} {
		target.shrink()
	}
	many.fire()
	many.awaitDone()
	group.fire()
	single.fire()
	outsideAnyPod(s)
	s.awaitPod("group", ended)
	s.awaitPod("single", ended)
	time.Sleep(settleTime)
}

// noisyLog overruns the ring buffer while its readers are stopped. Then it writes other
// records between the lines of the kernel's reports.
func noisyLog(s *stage) {
	s.start("p", never(app(armed+"for i in 1 2 3 4 5 6; do "+childHog+"done; "+done+idle)))
	target := s.aim("p")
	target.killSingly()
	target.shrink()

	s.signalWatchers(syscall.SIGSTOP)
	s.printk(slices.Repeat([]string{strings.Repeat("x", 900)}, 1500)...) // the ring has 1 MiB
	s.signalWatchers(syscall.SIGCONT)
	time.Sleep(3 * time.Second)

	target.fire()
	for range 1500 {
		s.printk("noise")
		time.Sleep(time.Millisecond)
	}
	target.awaitDone()
	time.Sleep(processTime)
}
