package compare

import (
	"regexp"
	"strconv"
	"time"
)

// A killerRun is one run of the kernel's OOM killer. Its first victim is the one that
// it chose, and any others died with their group.
type killerRun struct {
	limit    string // the name of the cgroup whose limit was reached; empty for the node's memory
	reported bool   // the log has its whole report
	victims  []victim
}

type victim struct {
	at             time.Time
	pid            int
	name           string
	cgroup, parent string // the last two names in its cgroup's path
}

// A process's name may hold a line break, so the trace is not read by lines.
var traceEvent = regexp.MustCompile(`(?s) (\d+)\.(\d{6}): (?:` +
	`killer_runs: \(\S+\) limit=(?:"([^"]*)"|\(fault\))|` +
	`(report): |` +
	`kill: \(\S+\) process=(\d+) cgroup="([^"]*)" parent=(?:"([^"]*)"|\(fault\))|` +
	`(mark_victim): pid=\d+ comm=(.*?) total-vm=)`)

// parseTrace returns the runs that killed something, and the number of kills as
// /proc/vmstat counts them, which has the first victim of a group twice.
func parseTrace(trace string) (runs []killerRun, kills int) {
	var run killerRun
	var killed *victim // awaits its mark_victim, which fires once for each process
	var begun bool
	for _, event := range traceEvent.FindAllStringSubmatch(trace, -1) {
		seconds, micros, limit, report, pid, cgroup, parent, mark, name := event[1], event[2], event[3], event[4], event[5], event[6], event[7], event[8], event[9]
		switch {
		case report != "":
			run.reported = true
		case pid != "":
			killed = &victim{pid: number(pid), cgroup: cgroup, parent: parent}
			kills++
		case mark == "":
			run, killed, begun = killerRun{limit: limit}, nil, false
		case killed != nil:
			killed.at, killed.name = time.Unix(int64(number(seconds)), int64(number(micros))*1000).UTC(), name
			if !begun {
				runs, begun = append(runs, run), true
			}
			last := &runs[len(runs)-1]
			last.victims, killed = append(last.victims, *killed), nil
		}
	}
	return runs, kills
}

// number reads digits that a pattern has matched.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
