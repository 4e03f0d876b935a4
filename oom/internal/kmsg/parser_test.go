package kmsg_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const (
	pod       = "/kubepods/burstable/pod12-34"
	container = pod + "/abc"
	sizes     = " total-vm:9000kB, anon-rss:2048kB, file-rss:0kB, shmem-rss:0kB"
)

var worker = oomcase.Victim{Cgroup: container, Limit: pod, PID: 70, Name: "worker", ScoreAdj: 900}

func equal[T any](tb testing.TB, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("(-want +got):\n%s", diff)
	}
}

func parse(log string) []kmsg.Kill { return new(kmsg.Parser).Parse(nil, []byte(log)) }

func at(stamp time.Duration, messages ...string) string { return oomcase.Kmsg(stamp, messages...) }

// describe gives "PID NAME in CGROUP limit CGROUP" for each kill, and its flags.
func describe(kills []kmsg.Kill) []string {
	var lines []string
	for _, k := range kills {
		line := fmt.Sprintf("%d %s in %s limit %s", k.PID, k.Process, k.Cgroup, k.LimitCgroup)
		if k.Global {
			line += "global"
		}
		if k.Group != "" {
			line += " group " + k.Group
		}
		if k.Amends {
			line += " amends"
		}
		lines = append(lines, strings.NewReplacer(container, "C", pod, "P").Replace(line))
	}
	return lines
}

func TestAReportGivesAFullKill(t *testing.T) {
	victim := worker
	victim.ScoreAdj = -997
	equal(t, parse(at(1500*time.Millisecond, victim.Report()...)), []kmsg.Kill{{
		Stamp: 1500 * time.Millisecond, PID: 70, Process: "worker", ScoreAdj: -997, HasScoreAdj: true, AnonBytes: 130000 << 10,
		Cgroup: container, LimitCgroup: pod,
	}})
}

func TestReportsOfEveryKind(t *testing.T) {
	other, global := worker, worker
	other.PID, other.ScoreAdj, global.Limit = 90, 0, ""
	summary, group := worker.Report()[1], oomcase.GroupLine(container)
	oldSummary := "Task in " + container + " killed as a result of limit of " + pod
	const oldChoice, oldVictim = "Memory cgroup out of memory: Kill process 71 (thread) score 9 or sacrifice child", "Killed process 70 (worker)" + sizes
	const attributed, bare, amended = "70 worker in C limit P", "70 worker in  limit ", "70 worker in C limit P group C amends"

	for name, c := range map[string]struct {
		log  string
		want []string
	}{
		"the node ran out":               {at(0, global.Report()...), []string{"70 worker in C limit global"}},
		"the allocating task was killed": {at(0, "Out of memory (oom_kill_allocating_task): "+oldVictim), []string{bare + "global"}},
		"a group":                        {at(0, worker.GroupReport()...), []string{attributed, amended}},
		"a group with a slow console": {
			at(0, summary, worker.Line(), group) + at(60*time.Millisecond, worker.Line()) + at(120*time.Millisecond, worker.Line()),
			[]string{attributed, amended},
		},
		"a member with another score": {at(0, summary, worker.Line(), group, other.Line()), []string{attributed, amended}},
		"a member that is exiting": {
			at(0, summary, worker.Line(), group, "Memory cgroup out of memory: OOM victim 71 (w) is already exiting. Skip killing the task"),
			[]string{attributed, amended},
		},
		"a kill with no report after a group": {
			at(0, worker.GroupReport()...) + at(50*time.Millisecond, other.Line()), []string{attributed, amended, "90 worker in  limit "},
		},
		"a report right after a group": {at(0, worker.GroupReport()...) + at(0, other.Report()...), []string{attributed, amended, "90 worker in C limit P"}},
		"a group with no report right after another": {
			at(0, worker.GroupReport()...) + at(0, other.Line(), oomcase.GroupLine("/next"), other.Line()),
			[]string{attributed, amended, "90 worker in /next limit  group /next"},
		},
		"a group after ten years":          {at(10*365*24*time.Hour, worker.GroupReport()...), []string{attributed, amended}},
		"a group long after a kill":        {at(0, worker.Report()...) + at(time.Minute, group), []string{attributed, "0  in C limit  group C"}},
		"two groups' lines":                {at(0, summary, worker.Line(), group, oomcase.GroupLine("/next")), []string{attributed, amended, "0  in /next limit  group /next"}},
		"an empty record":                  {at(0, summary, "", worker.Line()), []string{attributed}},
		"records with no flags":            {"6,1,0;" + summary + "\n3,2,0;" + worker.Line() + "\n", []string{attributed}},
		"Linux 5.0, the node ran out":      {at(0, global.Report()[1], oldVictim), []string{"70 worker in C limit global"}},
		"no report":                        {at(0, worker.Line()), []string{bare}},
		"no report, but a group":           {at(0, worker.Line(), group), []string{bare, "70 worker in C limit  group C amends"}},
		"only the group's line":            {at(0, group, worker.Line()), []string{"0  in C limit  group C"}},
		"a report serves one kill":         {at(0, summary, worker.Line(), worker.Line()), []string{attributed, bare}},
		"a report of another process":      {at(0, summary, other.Line()), []string{"90 worker in  limit "}},
		"a report from long ago":           {at(0, summary) + at(time.Minute, worker.Line()), []string{bare}},
		"a report with no victim":          {at(0, worker.Report()[0], "Out of memory and no killable processes..."), nil},
		"the reaper":                       {at(0, "oom_reaper: reaped process 70 (worker), now anon-rss:0kB"), nil},
		"other records between":            {at(0, summary, "eth0: link up", "/dev/sda: fine") + "12,1,0,-;,task=x,pid=1\n SUBSYSTEM=pci\n" + at(0, worker.Line()), []string{attributed}},
		"a field for the writer's thread":  {"6,1,0,-,caller=T70;" + summary + "\n3,2,0,-,caller=T70;" + worker.Line() + "\n", []string{attributed}},
		"user space writes the same words": {"12,1,0,-;" + summary + "\n8,2,0,-;" + worker.Line() + "\n", nil},
		"user space writes the summary":    {"14,1,0,-;" + summary + "\n" + at(0, worker.Line()), []string{bare}},
		"the words inside another message": {at(0, "audit: comm="+worker.Line()), nil},
		"a summary in pieces": {
			at(0, "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null)", ",cpuset=x,mems_allowed=0,oom_memcg=", pod, "eth0: link up",
				",task_memcg=", "eth0: link down", container, ",task=worker,pid=70,uid=0", worker.Line()),
			[]string{attributed},
		},
		"Linux 4":                  {at(0, oldSummary, "Memory cgroup stats for /other: cache:0KB", oldChoice, oldVictim), []string{attributed}},
		"Linux 4 in pieces":        {at(0, "Task in ", container, " killed as a result of limit of ", pod, oldChoice, oldVictim), []string{attributed}},
		"Linux 3 with the user":    {at(0, oldSummary, "Killed process 70 (worker), UID 0,"+sizes), []string{attributed}},
		"Linux 4, victim had gone": {at(0, oldSummary, oldChoice, oldChoice, oldVictim), []string{bare}},
		"Linux 4, a new report":    {at(0, oldSummary, "Kate invoked oom-killer: order=0", "Out of memory: Kill process 70 (worker)", oldVictim), []string{bare}},
	} {
		t.Run(name, func(t *testing.T) { equal(t, describe(parse(c.log)), c.want) })
	}
}

var oddNames = map[string]string{ // as the device writes it, and as it is
	"a (b": "a (b", ") total-vm:1kB": ") total-vm:1kB", ",pid=1,uid=0": ",pid=1,uid=0", ",task_memcg=/x": ",task_memcg=/x",
	",task=,": ",task=,", "anon-rss:7": "anon-rss:7", "a;b": "a;b", "": "", `a\x0ab`: "a\nb", `\x5cx41`: `\x41`, `\xc3\xa9\xc3`: "é\xc3", `\x1b[2J`: "\x1b[2J",
	`\xzz\x4`: `\xzz\x4`,
}

func TestAProcessNameIsText(t *testing.T) {
	want := parse(at(0, worker.Report()...))
	for written, name := range oddNames {
		victim := worker
		victim.Name, want[0].Process = written, name
		equal(t, parse(at(0, victim.Report()...)), want)
	}
	for _, name := range []string{"Killed process ", "Tasks in /x", "Task in /x", "oom-kill:", "Out of memory: "} {
		equal(t, describe(parse(at(0, name+" invoked oom-killer: order=0", worker.Line()))), []string{"70 worker in  limit "})
	}
}

func TestResetForgetsTheReportInHand(t *testing.T) {
	var parser kmsg.Parser
	parser.Parse(nil, []byte(at(0, worker.Report()[1])+"3,1,0,-;half a li"))
	parser.Reset()
	equal(t, describe(parser.Parse(nil, []byte(at(0, worker.Line())))), []string{"70 worker in  limit "})
}

func TestAnEndlessLineIsSkipped(t *testing.T) {
	for _, readSize := range []int{1000, 4 << 20} {
		var parser kmsg.Parser
		before := testkit.LiveHeap()
		for chunk := range slices.Chunk([]byte(strings.Repeat("3,1,0,-;"+worker.Line(), 20_000)), readSize) {
			parser.Parse(nil, chunk)
		}
		if grown := testkit.LiveHeap() - before; grown > 500_000 {
			t.Errorf("with reads of %d bytes, the heap grew by %d", readSize, grown)
		}
		equal(t, describe(parser.Parse(nil, []byte(at(0, worker.Line())+at(0, worker.Report()...)))), []string{"70 worker in C limit P"})
	}
}

func burst(tb testing.TB) string {
	tb.Helper()
	log, err := os.ReadFile("../../testdata/kernel/07-burst/kmsg.txt")
	testkit.Check(tb, err)
	return string(log)
}

func TestALineThatIsNoKillAllocatesNothing(t *testing.T) {
	var lines [][]byte
	for line := range strings.Lines(burst(t)) {
		if !strings.Contains(line, "Killed process") && !strings.Contains(line, "Tasks in") {
			lines = append(lines, []byte(line))
		}
	}
	var parser kmsg.Parser
	equal(t, testing.AllocsPerRun(5, func() {
		for _, line := range lines {
			parser.Parse(nil, line)
		}
	}), 0)
}

// checkParser holds for any log: the size of the reads does not matter, and nothing
// hides a sound report that follows.
func checkParser(t *testing.T, log string, size uint16) {
	t.Helper()
	log += "\n" + at(time.Hour, worker.Report()...)
	whole := parse(log)
	equal(t, describe(whole[len(whole)-1:]), []string{"70 worker in C limit P"})
	var parser kmsg.Parser
	var pieces []kmsg.Kill
	for rest := []byte(log); len(rest) > 0; {
		n := min(int(size)+1, len(rest))
		pieces, rest = parser.Parse(pieces, rest[:n]), rest[n:]
	}
	equal(t, pieces, whole)
	for _, kill := range whole {
		for _, place := range kmsg.Places(kill.Cgroup) {
			if place.PodUID == "" || !strings.HasPrefix(kill.Cgroup, place.PodCgroup) || !strings.HasPrefix(kill.Cgroup, place.ContainerCgroup) {
				t.Errorf("%q lies in %+v", kill.Cgroup, place)
			}
		}
	}
}

func FuzzParser(f *testing.F) {
	f.Add(at(0, worker.GroupReport()...), uint16(7))
	f.Add(at(0, "Task in ", "/kubepods-pod1_2.slice:x:y", "Killed process 1 (\\x) total-vm:"), uint16(0))
	f.Fuzz(checkParser)
}

func TestDamagedLogsKeepTheParsersPromises(t *testing.T) {
	random, log := rand.New(rand.NewPCG(3, 4)), at(0, worker.GroupReport()...)
	checkParser(t, burst(t), 100)
	for range 2000 {
		damaged := log
		for range 4 {
			from, to := random.IntN(len(damaged)+1), random.IntN(len(log))
			damaged = damaged[:from] + log[to:]
		}
		checkParser(t, damaged, uint16(random.IntN(300)))
	}
}
