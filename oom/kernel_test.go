package oom_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

// A node is an Observer with both sources, in a bubble.
type node struct {
	*oom.Observer
	t        *testing.T
	client   *fake.Clientset
	log      *oomcase.KernelLog
	registry *prometheus.Registry
	logs     testkit.Logs
	stop     func() error
}

// boot is a day before the time at which every bubble starts.
var boot = time.Date(1999, 12, 31, 0, 0, 0, 0, time.UTC)

func newNode(t *testing.T, objects ...runtime.Object) *node {
	t.Helper()
	return &node{t: t, client: fake.NewSimpleClientset(objects...), log: oomcase.NewKernelLog(boot), registry: prometheus.NewPedanticRegistry()}
}

func (n *node) run(opts oom.Options, scope oom.Scope) *node {
	opts.Kernel, opts.Registerer = n.log, n.registry
	n.Observer = newObserver(n.t, opts)
	n.stop = testkit.Start(n.logs.Context(n.t.Context()), n.t, func(ctx context.Context) error { return n.Run(ctx, n.client.CoreV1(), scope) })
	synctest.Wait()
	return n
}

// onNode runs test with the running pod "a".
func onNode(t *testing.T, test func(t *testing.T, n *node, pod *corev1.Pod)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		pod := newPod("a")
		test(t, newNode(t, pod).run(oom.Options{}, oom.Scope{}), pod)
	})
}

func (n *node) print(messages ...string) {
	n.log.Print(time.Now(), messages...)
	synctest.Wait()
}

func (n *node) update(pod *corev1.Pod) { applyStep(n.t, n.client, oomcase.Step{Pod: pod}) }
func (n *node) delete(pod *corev1.Pod) {
	applyStep(n.t, n.client, oomcase.Step{Op: "delete", Pod: pod})
}

// after returns the records that there are once d has passed.
func (n *node) after(d time.Duration) []oom.Record {
	synctest.Sleep(d)
	return drain(n.Observer)
}

func (n *node) unreported(reason string) float64 {
	return testkit.Metrics(n.t, n.registry)[`nodekit_oom_kernel_kills_unreported_total{reason="`+reason+`"}`]
}

// ended returns a copy of pod whose first container has just ended in that way.
func ended(pod *corev1.Pod, reason string, exitCode int32) *corev1.Pod {
	pod = oomcase.Killed(pod, time.Now().Truncate(time.Second))
	app(pod).State.Terminated.Reason, app(pod).State.Terminated.ExitCode = reason, exitCode
	return pod
}

// starting returns a copy of pod in which no container has an ID yet.
func starting(pod *corev1.Pod, moreContainers ...string) *corev1.Pod {
	pod = pod.DeepCopy()
	*app(pod) = corev1.ContainerStatus{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{}}}
	for _, name := range moreContainers {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: name})
	}
	return pod
}

func kindsOf(records []oom.Record) string {
	var kinds []string
	for _, record := range records {
		kinds = append(kinds, string(record.Kind))
	}
	return strings.Join(kinds, " ")
}

func TestAGroupKillIsReportedAtOnceAndNeverCorrected(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		synctest.Sleep(1500 * time.Millisecond)
		n.print(oomcase.Worker(pod, 7).GroupReport()...)
		equal(t, only(t, n.after(0)), oom.Record{
			ID: "uid-a/app/" + app(pod).ContainerID, Kind: oom.Killed, Time: time.Now(),
			Namespace: "shop", Pod: "a", Container: "app", Role: oom.Regular, Node: "node-a", PodUID: "uid-a", OwnerKind: "ReplicaSet", OwnerName: "web",
			Process: "worker", LimitReached: oom.ContainerLimit, RequestBytes: 64 * mebibyte, LimitBytes: 128 * mebibyte,
		})
		n.update(oomcase.Restarted(pod, time.Now()))
		equal(t, n.after(time.Hour), nil)
		equal(t, n.logs.String(), "")
	})
}

// Each story is of one container. "kill" is of one process, "group" of all, and "hidden"
// is one with no report. A number ends the container with reason OOMKilled and that code.
// "late" is a kill that happened with the end, and "early" one from a minute before it.
func TestOneKillGivesOneRecordInEveryOrder(t *testing.T) {
	const killed, process = "OOMKilled", "ProcessKilled"
	for story, want := range map[string]string{
		"kill 29s":                   "",
		"kill 31s":                   process,
		"kill kill":                  process,
		"kill kill 1h":               process + " " + process,
		"kill 137":                   killed,
		"kill 1s 137 1h":             killed,
		"kill error 1h":              killed,
		"kill kill 137 1h":           process + " " + killed,
		"kill group 137 1h":          process + " " + killed,
		"group group kill 137 1h":    killed,
		"kill 1":                     process,
		"kill 4s 137 1h":             process,
		"kill 1h 0 1h":               process,
		"kill 1h 143 1h":             process,
		"kill 1h 137 1h":             process,
		"kill 1h kill 137 1h":        process + " " + killed,
		"kill 1h hidden 137 2s":      process + " " + killed,
		"kill 1h 137 hidden 2s":      process + " " + killed,
		"kill 1h hidden 10s 137 1h":  process,
		"kill 1h hidden 0 1h":        process,
		"kill 1h 137 1s overrun":     process + " " + killed,
		"kill 1h overrun 10s 137 1h": process,
		"kill 1h broken 137":         process + " " + killed,
		"kill 1h 137 5s late 1h":     process + " " + killed,
		"kill delete 2s":             process,
		"delete 1m group":            killed,
		"137 late 1h":                killed,
		"137 group 1h":               killed,
		"error 5s late":              killed,
		"0 late 1h":                  process,
		"1m 0 early 1h":              process,
		"1m 137 early 1h":            killed,
		"1m 137 early late 1h":       killed + " " + process,
		"1m 137 early hidden 1h":     killed + " " + process,
		"hidden 137 1h":              killed,
		"hidden 1h":                  "",
		"hidden groupline":           killed,
		"hidden groupline 137 1h":    killed,
		"kill 40s slowstatus 1h":     process,
		"kill 25s slowstatus 1h":     killed,
		"hugekill 10s 137 1h":        killed,
		"nestedgroup 1h":             process,
		"kill stop":                  process,
	} {
		t.Run(story, func(t *testing.T) {
			onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
				t.Helper()
				tell(n, pod, story)
				records := n.after(0)
				equal(t, kindsOf(records), want)
				equal(t, len(slices.Compact(idsOf(records))), len(records))
			})
		})
	}
}

func tell(n *node, pod *corev1.Pod, story string) {
	began, endedAt := time.Now(), time.Time{}
	for i, word := range strings.Fields(story) {
		victim := oomcase.Worker(pod, 10*i)
		end := func(reason string, code int32) func() {
			return func() { n.update(ended(pod, reason, code)); endedAt = time.Now() }
		}
		action, ok := map[string]func(){
			"kill":      func() { n.print(victim.Report()...) },
			"group":     func() { n.print(victim.GroupReport()...) },
			"hidden":    func() { n.print(victim.Line()) },
			"groupline": func() { n.print(oomcase.GroupLine(victim.Cgroup)) },
			"late":      func() { n.log.Print(endedAt, victim.Report()...) },
			"early":     func() { n.log.Print(endedAt.Add(-time.Minute), victim.Report()...) },
			"hugekill": func() {
				n.print(victim.Report()[1], strings.Replace(victim.Line(), "anon-rss:130000", "anon-rss:64000000", 1))
			},
			"nestedgroup": func() {
				victim.Cgroup += "/inner"
				n.print(victim.GroupReport()...)
			},
			"0": end("OOMKilled", 0), "1": end("OOMKilled", 1), "137": end("OOMKilled", 137), "143": end("OOMKilled", 143), "error": end("Error", 137),
			"slowstatus": func() { n.update(oomcase.Restarted(pod, began)) },
			"overrun":    func() { n.log.Fail(syscall.EPIPE) },
			"broken":     func() { n.log.Fail(io.ErrUnexpectedEOF) },
			"delete":     func() { n.delete(pod) },
			"stop":       func() { testkit.Check(n.t, n.stop()) },
		}[word]
		if ok {
			action()
			synctest.Wait()
		} else {
			wait, err := time.ParseDuration(word)
			testkit.Check(n.t, err)
			synctest.Sleep(wait)
		}
	}
}

// The model is the list of what the kernel did. Each source is late by its own amount.
func TestRandomKillsAndDelaysGiveEachKillOnce(t *testing.T) {
	for seed := range uint64(30) {
		onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
			t.Helper()
			random := rand.New(rand.NewPCG(seed, 1))
			logLag, apiLag := time.Duration(random.IntN(3000))*time.Millisecond, time.Duration(random.IntN(25_000))*time.Millisecond
			want := map[oom.Kind]int{}
			for pid := range 40 {
				synctest.Sleep(time.Duration(4000+random.IntN(40_000)) * time.Millisecond)
				at, victim, what := time.Now(), oomcase.Worker(pod, pid), random.IntN(5)
				messages := [][]string{victim.Report(), victim.Report(), victim.Report(), victim.GroupReport(), {victim.Line()}}[what]
				time.AfterFunc(logLag, func() { n.log.Print(at, messages...) })
				if what < 2 {
					want[oom.ProcessKilled]++
					continue
				}
				want[oom.Killed]++
				next := oomcase.Restarted(pod, at.Truncate(time.Second))
				time.AfterFunc(apiLag, func() {
					if err := n.client.Tracker().Update(corev1.SchemeGroupVersion.WithResource("pods"), next, "shop"); err != nil {
						t.Error(err)
					}
				})
				pod = next
			}
			records, got := n.after(time.Hour), map[oom.Kind]int{}
			for _, record := range records {
				got[record.Kind]++
			}
			equal(t, got, want)
			equal(t, len(slices.Compact(idsOf(records))), 40)
		})
	}
}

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

func TestAKillWaitsForAPodThatIsYetToCome(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, _ *corev1.Pod) {
		t.Helper()
		n.print(oomcase.Worker(newPod("b"), 7).GroupReport()...)
		synctest.Sleep(20 * time.Second)
		n.update(newPod("b"))
		equal(t, summaries(n.after(0)), []string{"OOMKilled b/app"})
	})
}

func TestAKillWaitsOutAnOutageOfTheAPI(t *testing.T) {
	for outage, want := range map[time.Duration]string{2 * time.Minute: "OOMKilled", 10 * time.Minute: "ProcessKilled"} {
		synctest.Test(t, func(t *testing.T) {
			pod := newPod("a")
			n := newNode(t, pod)
			watches := podWatches(n.client)
			var away atomic.Bool
			failRequests(n.client, "list", "pods", failWhile(&away))
			n.run(oom.Options{}, oom.Scope{Node: "node-a"})
			away.Store(true)
			(<-watches).Error(&apierrors.NewResourceExpired("too old").ErrStatus)
			n.print(oomcase.Worker(pod, 7).Report()...)
			n.update(oomcase.Restarted(pod, time.Now()))
			synctest.Sleep(outage)
			away.Store(false)
			equal(t, kindsOf(n.after(time.Minute)), want)
		})
	}
}

func TestAKillWaitsForTheFirstListHoweverLongThatTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, newPod("a"))
		var away atomic.Bool
		away.Store(true)
		failRequests(n.client, "list", "pods", failWhile(&away))
		n.run(oom.Options{}, oom.Scope{Node: "node-a"})
		n.print(oomcase.Worker(newPod("a"), 7).Report()...)
		synctest.Sleep(time.Hour)
		away.Store(false)
		equal(t, kindsOf(n.after(time.Minute)), "ProcessKilled")
	})
}

func TestASuccessorReadsTheBacklogSinceAndGivesTheSameRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := newPod("a")
		first := newNode(t, pod).run(oom.Options{}, oom.Scope{})
		var backlog string
		var times []time.Time
		kill := func(messages []string) {
			synctest.Sleep(time.Minute)
			backlog, times = backlog+oomcase.Kmsg(time.Since(boot), messages...), append(times, time.Now())
			first.print(messages...)
		}
		kill(oomcase.Worker(pod, 7).Report())
		kill(oomcase.Worker(pod, 7).Report()) // the same PID again
		kill(oomcase.Worker(pod, 8).Report())
		pod = oomcase.Restarted(pod, time.Now())
		first.update(pod)
		kill(oomcase.Worker(pod, 9).Report())
		synctest.Sleep(time.Minute)
		pod = ended(pod, "OOMKilled", 137) // as after SIGTERM was ignored
		first.update(pod)
		records := first.after(time.Minute)
		equal(t, kindsOf(records), "ProcessKilled ProcessKilled OOMKilled ProcessKilled")

		for since, want := range map[time.Time][]oom.Record{{}: nil, times[0]: records, times[2]: records[2:], times[3].Add(time.Second): nil} {
			successor := newNode(t, pod).run(oom.Options{Since: since}, oom.Scope{})
			synctest.Sleep(100 * time.Millisecond) // the pods come first
			for line := range strings.Lines(backlog) {
				successor.log.Append(line)
			}
			equal(t, successor.after(5*time.Second), want)
			equal(t, successor.after(time.Hour), nil)
		}
	})
}

func TestOfContainersThatTheStatusHasForgottenOnlyCertainIDsAreGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		alone, pair, at := newPod("alone"), newPod("pair"), time.Now().Add(-time.Hour)
		pair.Spec.Containers = append(pair.Spec.Containers, corev1.Container{Name: "b"})
		n := newNode(t, alone, pair, starting(newPod("stuck")))
		old := func(pod *corev1.Pod, id int) oomcase.Victim { return sandboxVictim(pod, id, "worker", 900) }
		n.log.Print(at, slices.Concat(
			old(alone, 1).GroupReport(), old(pair, 2).GroupReport(), old(alone, 3).Report(), old(alone, 3).Report(),
			sandboxVictim(alone, 4, "exe", 1).Report(), sandboxVictim(newPod("stuck"), 5, "exe", 1).Report(),
		)...)
		n.run(oom.Options{Since: at}, oom.Scope{})
		equal(t, summaries(n.after(time.Hour)), []string{"OOMKilled alone/app", "OOMKilled stuck/", "ProcessKilled alone/app"})
		equal(t, n.unreported("unattributed"), 3)
	})
}

func TestHistoryThatOnlyTheAPIHasIsStillReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		at := time.Now().Add(-time.Hour)
		n := newNode(t, oomcase.Killed(newPod("a"), at)).run(oom.Options{Since: at}, oom.Scope{})
		equal(t, only(t, n.after(time.Second)).Exited, true)
	})
}

func TestAStaticPodsKillSurvivesANewMirror(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, _ *corev1.Pod) {
		t.Helper()
		static := newPod("etcd")
		n.update(mirrorOf(static, "first"))
		n.print(oomcase.Worker(static, 7).Report()...)
		killed := oomcase.Restarted(static, time.Now())
		n.delete(mirrorOf(static, "first"))
		synctest.Sleep(10 * time.Second)
		n.update(mirrorOf(killed, "second"))
		equal(t, idsOf(n.after(time.Hour)), []string{"uid-etcd/app/" + app(static).ContainerID})
	})
}

func TestAnOverrunIsCountedAndReadingGoesOn(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		n.print(oomcase.Worker(pod, 7).Report()[1])
		n.log.Fail(&fs.PathError{Err: syscall.EPIPE})
		n.log.Fail(syscall.EPIPE)
		n.print(oomcase.Worker(pod, 7).Line()) // it may be of another report
		equal(t, n.after(time.Hour), nil)
		n.print(oomcase.Worker(pod, 8).GroupReport()...)
		only(t, n.after(0))
		equal(t, testkit.Metrics(t, n.registry)["nodekit_oom_kernel_log_overruns_total"], 2)
		equal(t, len(n.logs.Containing("may have missed kills")), 1)
		testkit.Check(t, n.Err())
	})
}

func TestALogThatFailsSetsErrAndIsRetried(t *testing.T) {
	for cause, want := range map[error]string{io.EOF: "has ended", syscall.EIO: syscall.EIO.Error(), fs.ErrPermission: "CAP_SYSLOG"} {
		onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
			t.Helper()
			n.print("booted")
			n.log.Fail(cause)
			synctest.Sleep(time.Minute)
			testkit.ErrorContains(t, n.Err(), "the kernel's log", want)
			equal(t, testkit.Metrics(t, n.registry)["nodekit_oom_healthy"], 0)
			n.print(oomcase.Worker(pod, 8).GroupReport()...)
			only(t, n.after(0))
			testkit.Check(t, n.Err())
		})
	}
}

func TestRunClosesTheLogHoweverItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped, denied := newNode(t).run(oom.Options{}, oom.Scope{}), newNode(t)
		testkit.Check(t, stopped.stop())
		denied.log.Fail(fs.ErrPermission)
		err := denied.run(oom.Options{}, oom.Scope{}).stop()
		testkit.ErrorContains(t, err, "CAP_SYSLOG", "privileged")
		equal(t, errors.Is(err, fs.ErrPermission), true)
		refused := newNode(t).run(oom.Options{}, oom.Scope{Node: "a b"})
		testkit.ErrorContains(t, refused.stop(), "Scope.Node")
		equal(t, [3]bool{stopped.log.Closed(), denied.log.Closed(), refused.log.Closed()}, [3]bool{true, true, true})
	})
}

func TestOpeningALogRefusesBadArguments(t *testing.T) {
	log, err := oom.OpenKernelLog(filepath.Join(t.TempDir(), "absent"))
	testkit.ErrorContains(t, err, "opening the kernel's log")
	equal(t, log, nil)
	_, err = oom.PollKernelLog(0)
	testkit.ErrorContains(t, err, "every is 0s")
}

// A notifyingLog says where its backlog ends, as the package's own logs do.
type notifyingLog struct {
	*oomcase.KernelLog
	idle chan func()
}

func (l notifyingLog) OnIdle(f func()) { l.idle <- f }

func TestHasSyncedWaitsForTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := notifyingLog{oomcase.NewKernelLog(boot), make(chan func(), 1)}
		observer := start(t, fake.NewSimpleClientset(), oom.Options{Kernel: log}, oom.Scope{})
		synctest.Sleep(time.Hour)
		equal(t, observer.HasSynced(), false)
		(<-log.idle)()
		testkit.Check(t, observer.Err())
	})
}

func TestTheWaitIsOnTheOptionsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, pod := clocktest.NewFake(noon), newPod("a")
		n := newNode(t, pod).run(oom.Options{Clock: clock}, oom.Scope{Node: "node-a"})
		n.log.Print(noon, oomcase.Worker(pod, 7).Report()...)
		equal(t, n.after(time.Hour), nil)
		clock.Step(30 * time.Second)
		only(t, n.after(0))
	})
}

func TestWhatTheLogMakesUsRememberIsBounded(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		var flood strings.Builder
		for i := range 5000 {
			flood.WriteString(oomcase.Kmsg(time.Since(boot), oomcase.Worker(newPod(fmt.Sprint("unknown-", i)), i).Report()[1:]...))
		}
		n.log.Append(flood.String())
		synctest.Wait()
		equal(t, n.Remembered(), 4096+2)
		for i := range 400 {
			pod = oomcase.Restarted(pod, time.Now())
			n.update(pod)
			n.print(oomcase.Worker(pod, i).Line())
			synctest.Sleep(time.Minute)
		}
		equal(t, n.unreported("out_of_scope"), 5000)
		equal(t, n.Remembered(), 1+64+64+256+1) // the pod, its kills and instances, the unattributed times, a series
	})
}
