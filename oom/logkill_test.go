package oom_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

func TestARecordSaysWhoseLimitWasReached(t *testing.T) {
	pod := newPod("a")
	for limit, want := range map[string]oom.Limit{
		oomcase.Cgroup(pod): oom.ContainerLimit, oomcase.PodCgroup(pod): oom.PodLimit,
		"/kubepods": oom.NodeLimit, "": oom.NodeLimit, oomcase.Cgroup(pod) + "/inner": "",
	} {
		onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
			t.Helper()
			victim := oomcase.Worker(pod, 7)
			victim.Limit = limit
			n.print(victim.GroupReport()...)
			equal(t, only(t, n.after(0)).LimitReached, want)
		})
	}
}

func TestAProcessKilledHasTheLimitOfItsTime(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		n.print(oomcase.Worker(pod, 7).Report()...)
		app(pod).Resources = oomcase.Memory("1Gi", "2Gi")
		n.update(pod)
		equal(t, only(t, n.after(time.Minute)).LimitBytes, 128*mebibyte)
	})
}

func TestAContainerThatNoStatusNames(t *testing.T) {
	for name, c := range map[string]struct {
		others      []string
		group, gone bool
		want        string
		wantsAPIsID bool
	}{
		"the only container":            {nil, true, false, "OOMKilled a/app", true},
		"one of two":                    {[]string{"b"}, true, false, "OOMKilled a/", false},
		"it would be named if it lived": {nil, false, false, "OOMKilled a/app", true},
		"the pod is deleted":            {nil, true, true, "OOMKilled a/app", true},
		"no status can tell":            {nil, false, true, "ProcessKilled a/app", false},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
				t.Helper()
				next := newPod("a")
				app(next).ContainerID = "containerd://2b"
				n.update(starting(pod, c.others...))
				if victim := oomcase.Worker(next, 7); c.group {
					n.print(victim.GroupReport()...)
				} else {
					n.print(victim.Report()...)
				}
				equal(t, n.after(time.Minute), nil)
				if c.gone {
					n.delete(starting(pod))
				}
				records := n.after(time.Minute)
				equal(t, summaries(records), []string{c.want})
				equal(t, records[0].ID == "uid-a/app/"+app(next).ContainerID, c.wantsAPIsID)
				if !c.gone {
					n.update(oomcase.Killed(next, time.Now()))
					equal(t, n.after(time.Hour), nil)
				}
			})
		})
	}
}

func sandboxVictim(pod *corev1.Pod, attempt int, name string, score int) oomcase.Victim {
	return oomcase.Victim{Cgroup: fmt.Sprint(oomcase.PodCgroup(pod), "/5a", attempt), Limit: oomcase.PodCgroup(pod), PID: attempt, Name: name, ScoreAdj: score}
}

func TestASandboxGivesOneRecordFromEitherSource(t *testing.T) {
	for story, want := range map[string]string{
		"pause": "pause", "pause pause event 1h": "pause", "exe 31s": "exe", "exe event": "exe", "event exe exe 1h": "", "vm": "qemu",
	} {
		t.Run(story, func(t *testing.T) {
			onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
				t.Helper()
				for i, word := range strings.Fields(story) {
					switch word {
					case "pause":
						n.print(sandboxVictim(pod, i, "pause", -998).Report()...)
					case "exe":
						n.print(sandboxVictim(pod, i, "exe", 1).Report()...)
					case "vm":
						n.print(oomcase.Victim{Cgroup: oomcase.PodCgroup(pod), Limit: oomcase.PodCgroup(pod), Name: "qemu"}.Report()...)
					case "event":
						create(t, n.client, oomcase.SandboxEvent(pod, time.Now()))
					default:
						tell(n, pod, word)
					}
				}
				r := only(t, n.after(0))
				equal(t, []string{r.ID, string(r.Kind), string(r.Role), r.Container, r.Process}, []string{"uid-a//sandbox", "OOMKilled", "Sandbox", "", want})
			})
		})
	}
}

func TestAVictimThatNoStatusNamesIsToldFromASandbox(t *testing.T) {
	const noScore = 1001 // as from a kernel that gives none
	for name, c := range map[string]struct {
		process        string
		score          int
		group, running bool
		want           oom.Role
	}{
		"the lowest score of a Burstable pod": {"worker", 2, false, false, oom.Regular},
		"the score of a Guaranteed pod":       {"worker", -997, false, false, oom.Regular},
		"a container that runs pause":         {"pause", 900, false, false, oom.Regular},
		"a sandbox with another program":      {"sleep", -998, false, false, oom.Sandbox},
		"no score, but pause":                 {"pause", noScore, true, true, oom.Sandbox},
		"no score, and no container yet":      {"exe", noScore, false, false, oom.Sandbox},
		"no score, but a group":               {"worker", noScore, true, false, oom.Regular},
		"no score, but a container has run":   {"worker", noScore, false, true, oom.Regular},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pod := newPod("a")
				if !c.running {
					pod = starting(pod)
				}
				n, victim := newNode(t, pod).run(oom.Options{}, oom.Scope{}), sandboxVictim(pod, 1, c.process, c.score)
				n.print(victim.Report()[1], strings.TrimSuffix(victim.Line(), fmt.Sprint(" oom_score_adj:", noScore)))
				if c.group {
					n.print(oomcase.GroupLine(victim.Cgroup))
				}
				equal(t, n.after(20*time.Second), nil)
				equal(t, only(t, n.after(time.Hour)).Role, c.want)
			})
		})
	}
}

func TestASandboxsEventTakesNoOtherKillForItsOwn(t *testing.T) {
	pod, other := newPod("a"), newPod("b")
	named := oomcase.Worker(pod, 7)
	named.ScoreAdj = 0
	for name, c := range map[string]struct {
		victim oomcase.Victim
		age    time.Duration
		want   []string
	}{
		"in a named container":    {named, 0, []string{"ProcessKilled a/app"}},
		"in an unnamed container": {sandboxVictim(pod, 1, "worker", 900), 0, []string{"OOMKilled a/app"}},
		"in another pod":          {sandboxVictim(other, 1, "exe", 1), 0, []string{"OOMKilled b/"}},
		"before the start":        {sandboxVictim(pod, 1, "exe", 1), time.Second, nil},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := newNode(t, pod, other).run(oom.Options{}, oom.Scope{})
				n.log.Print(time.Now().Add(-c.age), c.victim.Report()...)
				synctest.Wait()
				create(t, n.client, oomcase.SandboxEvent(pod, time.Now()))
				record := only(t, n.after(0))
				equal(t, [2]string{record.ID, record.Process}, [2]string{"uid-a//sandbox", ""})
				equal(t, summaries(n.after(time.Hour)), c.want)
			})
		})
	}
}

func TestKillsInCreationGiveOneRecordFromBothSources(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		for attempt := range 5 {
			n.print(sandboxVictim(pod, attempt, "crun", attempt).Report()...)
			n.update(failingCreation(pod, crunMessage))
			synctest.Sleep(15 * time.Second)
		}
		n.update(pod)
		equal(t, summaries(n.after(time.Hour)), []string{"OOMKilled a/app"})
		n.print(sandboxVictim(pod, 9, "worker", 900).GroupReport()...) // that record does not stand for later kills
		only(t, n.after(time.Hour))
	})
}

func TestEveryContainerInAStatusIsKnownHoweverManyThereAre(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		n.update(withContainers(pod, 70))
		n.print(oomcase.Worker(pod, 7).GroupReport()...)
		equal(t, summaries(n.after(0)), []string{"OOMKilled a/app"})
	})
}

func TestAPodThatComesBackIntoScopeHasItsKillsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := newPod("a")
		pod.Labels = map[string]string{"tier": "db"}
		n := newNode(t, pod).run(oom.Options{}, oom.Scope{LabelSelector: "tier=db"})
		n.update(newPod("a"))
		n.update(pod)
		n.print(oomcase.Worker(pod, 7).Report()...)
		equal(t, n.after(20*time.Second), nil) // a status can come again
		equal(t, kindsOf(n.after(time.Hour)), "ProcessKilled")
	})
}

func TestAMonitorIsNotItsContainer(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		victim := oomcase.Worker(pod, 7)
		victim.Cgroup = oomcase.PodCgroup(pod) + "/crio-conmon-" + filepath.Base(victim.Cgroup)
		n.print(victim.GroupReport()...)
		equal(t, summaries(n.after(time.Hour)), []string{"ProcessKilled a/"})
	})
}

func TestANestedCgroupBelongsToTheOutermostKnownPod(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		other := newPod("b")
		n.update(other)
		for outer, want := range map[*corev1.Pod]string{pod: "ProcessKilled a/app", newPod("unknown"): "OOMKilled b/app"} {
			victim := oomcase.Worker(other, 7)
			victim.Cgroup = oomcase.Cgroup(outer) + victim.Cgroup
			n.print(victim.GroupReport()...)
			equal(t, summaries(n.after(time.Hour)), []string{want})
		}
	})
}

func TestKillsThatGiveNoRecordAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out, leaving := newPod("in"), newPod("out"), newPod("leaving")
		in.Labels, leaving.Labels = map[string]string{"tier": "db"}, map[string]string{"tier": "db"}
		n := newNode(t, in, out, leaving)
		n.log.Print(time.Now().Add(-time.Hour), oomcase.Worker(out, 1).Report()...) // history is not counted
		n.run(oom.Options{}, oom.Scope{LabelSelector: "tier=db"})
		n.update(newPod("leaving"))
		synctest.Sleep(time.Second)

		n.print(oomcase.Victim{Cgroup: "/system.slice/kubelet.service", PID: 2}.GroupReport()...)
		equal(t, n.unreported("out_of_scope"), 1)
		n.print(oomcase.Worker(out, 3).GroupReport()...)
		n.print(oomcase.Worker(leaving, 4).GroupReport()...)
		synctest.Sleep(time.Second)
		n.print(oomcase.Worker(in, 5).Line(), oomcase.Worker(in, 6).Line(), oomcase.GroupLine(oomcase.Cgroup(in)))
		equal(t, summaries(n.after(time.Hour)), []string{"OOMKilled in/app"})
		equal(t, [2]float64{n.unreported("out_of_scope"), n.unreported("unattributed")}, [2]float64{3, 1})
	})
}
