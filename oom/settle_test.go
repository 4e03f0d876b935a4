package oom_test

import (
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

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
// "starterror" ends it as one that failed to start.
// "late" is a kill that happened with the end, and "early" one from a minute before it.
// "lostkill" is an overrun that is known to have cost a kill.
func TestOneKillGivesOneRecordInEveryOrder(t *testing.T) {
	const killed, process = "OOMKilled", "ProcessKilled"
	for story, want := range map[string]string{
		"kill 29s":                        "",
		"kill 31s":                        process,
		"kill kill":                       process,
		"kill kill 1h":                    process + " " + process,
		"kill 137":                        killed,
		"kill 1s 137 1h":                  killed,
		"kill error 1h":                   killed,
		"kill kill 137 1h":                process + " " + killed,
		"kill group 137 1h":               process + " " + killed,
		"group group kill 137 1h":         killed,
		"kill 1":                          process,
		"kill 4s 137 1h":                  process,
		"kill 6s starterror 1h":           killed,
		"kill 1h 0 1h":                    process,
		"kill 1h 143 1h":                  process,
		"kill 1h 137 1h":                  process,
		"kill 1h kill 137 1h":             process + " " + killed,
		"kill 1h hidden 137 2s":           process + " " + killed,
		"kill 1h 137 hidden 2s":           process + " " + killed,
		"kill 1h hidden 10s 137 1h":       process,
		"kill 1h hidden 3s hidden 137 2s": process + " " + killed,
		"kill 1h hidden 0 1h":             process,
		"kill 1h 137 1s overrun 1h":       process,
		"kill 1h 137 10s overrun 1h":      process,
		"kill 1h 137 1s lostkill":         process + " " + killed,
		"kill 1h lostkill 2s 137":         process + " " + killed,
		"kill 1h 137 3s lostkill 1h":      process,
		"kill 1h lostkill 3s 137 1h":      process,
		"overrun 137":                     killed,
		"broken 137":                      killed,
		"kill 1h 137 10s broken 1h":       process,
		"kill 1h broken 137 1h":           process,
		"kill 1h broken 137 1m late":      process + " " + killed,
		"kill 1h 137 5s late 1h":          process + " " + killed,
		"kill delete 2s":                  process,
		"delete 1m group":                 killed,
		"137 late 1h":                     killed,
		"137 group 1h":                    killed,
		"error 5s late":                   killed,
		"0 late 1h":                       process,
		"1m 0 early 1h":                   process,
		"1m 137 early 1h":                 killed,
		"1m 137 early late 1h":            killed + " " + process,
		"1m 137 early hidden 1h":          killed + " " + process,
		"1m 0 early hidden 1h":            process,
		"1m 0 early late 1h":              process + " " + process,
		"137 group group 1h":              killed,
		"137 nestedgroup kill 1h":         killed + " " + process,
		"137 group kill 1h":               killed,
		"hidden kill 1h":                  process,
		"group delete 10m 137 1h":         killed,
		"delete 5m group 1h":              "",
		"hidden 137 1h":                   killed,
		"hidden 1h":                       "",
		"hidden groupline":                killed,
		"hidden groupline 137 1h":         killed,
		"kill 40s slowstatus 1h":          process,
		"kill 25s slowstatus 1h":          killed,
		"hugekill 10s 137 1h":             killed,
		"nestedgroup 1h":                  process,
		"kill stop":                       process,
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
			"starterror": end("StartError", 128),
			"slowstatus": func() { n.update(oomcase.Restarted(pod, began)) },
			"overrun":    func() { n.log.Fail(syscall.EPIPE) },
			"lostkill":   func() { n.log.Fail(kmsg.ErrKillMissed) },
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
