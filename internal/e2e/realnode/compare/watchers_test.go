package compare_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

var logReaders = []capture.Watcher{capture.Device, capture.Poll, capture.Restarted}

// childThenGroup kills a child of app, and later app with all its processes.
func childThenGroup(r *run) (child, group line) {
	r.kill(kill{at: 10, cgroup: "c1", victims: []int{101}})
	r.kill(kill{at: 60, cgroup: "c1", victims: []int{102, 100, 102}})
	return line{"1", "ProcessKilled", "app", 10, "dd", "Container"}, line{"2", "OOMKilled", "app", 60, "dd", "Container"}
}

func TestRightRecordsPassAndTheAPIAloneIsOnlyCounted(t *testing.T) {
	r := newRun(t)
	child, group := childThenGroup(r)
	for _, watcher := range logReaders {
		r.print(watcher, 0, child, group)
	}
	r.print(capture.Restarted, 1, child, group)
	r.print(capture.APIOnly, 0, line{id: "2", kind: "OOMKilled", container: "app", at: 63})
	report := r.expect("")
	for _, want := range []string{"called for: 2 (1 OOMKilled, 1 ProcessKilled", "poll 2 0 0 0 1s, 1s, 1s 1s, 1s, 1s", "API only 1 1 0 0 4s, 4s, 4s -"} {
		if !strings.Contains(report, want) {
			t.Errorf("no %q in %q", want, report)
		}
	}
}

func TestEachFaultOfEachLogReaderFails(t *testing.T) {
	for fault, spoil := range map[string]func(child, group line) []line{
		"missed ProcessKilled of ns/p/app": func(_, g line) []line { return []line{g} },
		"missed OOMKilled of ns/p/app":     func(c, g line) []line { g.at += 30; return []line{c, g} },
		"repeated OOMKilled":               func(c, g line) []line { return []line{c, g, g} },
		"repeated ProcessKilled":           func(c, g line) []line { again := c; again.id = "3"; return []line{c, again, g} },
		"OOMKilled of ns/p/side":           func(c, g line) []line { g.container = "side"; return []line{c, g} },
		"did not happen":                   func(c, g line) []line { c.kind = "OOMKilled"; return []line{c, g} },
		`has the process "sh", not "dd"`:   func(c, g line) []line { c.process = "sh"; return []line{c, g} },
		`has the limit "Pod"`:              func(c, g line) []line { c.limit = "Pod"; return []line{c, g} },
		"in another watcher":               func(c, g line) []line { g.id = "3"; return []line{c, g} },
	} {
		for _, faulty := range logReaders {
			t.Run(fault+" by "+string(faulty), func(t *testing.T) {
				r := newRun(t)
				child, group := childThenGroup(r)
				for _, watcher := range logReaders {
					if watcher == faulty {
						r.print(watcher, 0, spoil(child, group)...)
					} else {
						r.print(watcher, 0, child, group)
					}
				}
				r.expect(fault)
			})
		}
	}
}

func TestANewIDAfterARestartFails(t *testing.T) {
	r := newRun(t)
	child, group := childThenGroup(r)
	for _, watcher := range logReaders {
		r.print(watcher, 0, child, group)
	}
	child.id = "3"
	r.print(capture.Restarted, 1, child, group)
	r.expect("restarted: repeated ProcessKilled")
}

func TestABurstIsPairedInOrderThoughAWatchersTimesAreLate(t *testing.T) {
	r := newRun(t)
	for i := range 3 {
		r.kill(kill{at: i, cgroup: "c1", victims: []int{101 + i}})
		for late, watcher := range logReaders {
			r.print(watcher, 0, line{fmt.Sprint(i), "ProcessKilled", "app", i + late, "dd", ""})
		}
	}
	r.expect("")
}

// Each case passes with its lines, and if it has any, fails without them.
func TestWhatAKillCallsFor(t *testing.T) {
	died := line{id: "1", kind: "OOMKilled", container: "app"}
	for name, c := range map[string]struct {
		happen func(*run)
		lines  []line
	}{
		"a process outside any pod": {happen: func(r *run) { r.kill(kill{cgroup: "sshd", parent: "system.slice", victims: []int{5}}) }},
		"a process that was exiting anyway": {happen: func(r *run) {
			r.trace(0, "mark_victim: pid=100 comm=dd total-vm=1kB")
		}},
		"a child whose report was dropped": {happen: func(r *run) { r.kill(kill{cgroup: "c1", victims: []int{101}, suppressed: true}) }},
		"a container that neither source shows": {happen: func(r *run) {
			r.kill(kill{cgroup: "c1", victims: []int{100}, suppressed: true})
		}},
		"a container that only its status shows": {func(r *run) {
			r.kill(kill{cgroup: "c1", victims: []int{100}, suppressed: true})
			r.add(capture.Pods, 2, &corev1.Pod{Namespace: "ns", Name: "p", UID: "uid", Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
				State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ContainerID: "containerd://c1"}},
			}}}})
		}, []line{died}},
		"a container that is killed twice as it starts": {func(r *run) {
			r.files[capture.RuntimeEvents] = ""
			r.kill(kill{cgroup: "c1", victims: []int{98}})
			r.kill(kill{cgroup: "c1", victims: []int{99}})
		}, []line{died}},
		"a sandbox that is killed again and again": {func(r *run) {
			r.kill(kill{cgroup: "s1", victims: []int{50}})
			r.kill(kill{at: 40, cgroup: "s2", victims: []int{51}})
		}, []line{{id: "1", kind: "OOMKilled", at: 41}}},
		"a static pod": {func(r *run) {
			r.add(capture.Pods, 0, &corev1.Pod{Namespace: "ns", Name: "p", UID: "mirror", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash"}})
			r.kill(kill{cgroup: "c1", parent: "podhash", victims: []int{100}})
		}, []line{died}},
		"the node's limit, and a name on two lines": {func(r *run) {
			r.kill(kill{cgroup: "c2", victims: []int{201}, name: "a) \n(b", nodeLimit: true})
		}, []line{{"1", "ProcessKilled", "side", 0, "a) \n(b", "Node"}}},
		"an eviction": {func(r *run) {
			r.add(capture.Evictions, 30, capture.Container{Namespace: "ns", Pod: "p", Name: "app"})
		}, []line{{id: "1", kind: "Evicted", container: "app"}}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRun(t)
			c.happen(r)
			if len(c.lines) > 0 {
				r.expect("missed")
			}
			for _, watcher := range logReaders {
				r.print(watcher, 0, c.lines...)
			}
			r.expect("")
		})
	}
}

func TestAnIncompleteRunFails(t *testing.T) {
	for fault, spoil := range map[string]func(*run){
		"the trace is not whole": func(r *run) { r.kills++ },
		"did not play out":       func(r *run) { r.files[capture.Status] = "1\n" },
		capture.RuntimeLog:       func(r *run) { delete(r.files, capture.RuntimeLog) },
		"records.jsonl, entry 1": func(r *run) { r.files[string(capture.Records)] = `{"At":` },
	} {
		t.Run(fault, func(t *testing.T) {
			r := newRun(t)
			spoil(r)
			r.expect(fault)
		})
	}
}
