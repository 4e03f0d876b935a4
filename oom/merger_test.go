package oom_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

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
		n.print(oomcase.Worker(newPod("a"), 8).Line())
		synctest.Sleep(time.Hour)
		equal(t, n.unreported("unattributed"), 1) // no pod could have helped with this one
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

func TestAKillInTheBacklogHasWaitedSinceItHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod, at := newPod("a"), time.Now().Add(-20*time.Second)
		n := newNode(t, pod)
		n.log.Print(at, oomcase.Worker(pod, 7).Report()...)
		n.run(oom.Options{Since: at}, oom.Scope{})
		equal(t, n.after(9*time.Second), nil)
		equal(t, kindsOf(n.after(2*time.Second)), "ProcessKilled")
	})
}

func TestAnOldKillInTheBacklogStillWaitsAMomentForItsPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod, at := newPod("a"), time.Now().Add(-time.Hour)
		n := newNode(t)
		n.log.Print(at, oomcase.Worker(pod, 7).Report()...)
		n.run(oom.Options{Since: at}, oom.Scope{})
		synctest.Sleep(1500 * time.Millisecond)
		n.update(pod)
		equal(t, kindsOf(n.after(5*time.Second)), "ProcessKilled")
	})
}

func TestAKillInAPodThatNamesNoContainerIsReportedUnlessAnEarlierObserverHadTimeTo(t *testing.T) {
	for age, want := range map[time.Duration][]string{30 * time.Second: {"OOMKilled a/"}, time.Hour: nil} {
		synctest.Test(t, func(t *testing.T) {
			pod, at := starting(newPod("a"), "b"), time.Now().Add(-age)
			n := newNode(t, pod)
			n.log.Print(at, sandboxVictim(pod, 1, "worker", 900).GroupReport()...)
			n.run(oom.Options{Since: at}, oom.Scope{})
			equal(t, summaries(n.after(time.Hour)), want)
		})
	}
}

func TestPast4096EndsTheOldestStopWaitingForTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, at := newNode(t), time.Now().Add(-time.Hour)
		for _, name := range numbers(41) {
			pod := withContainers(newPod(name), 100)
			for i := range pod.Status.ContainerStatuses {
				status := &pod.Status.ContainerStatuses[i]
				status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
					Reason: "OOMKilled", ContainerID: status.ContainerID, FinishedAt: metav1.NewTime(at),
				}}
			}
			n.update(pod)
		}
		n.run(oom.Options{Since: at}, oom.Scope{})
		early := n.after(0)
		equal(t, len(early), 4100-4096)
		all := slices.Concat(early, n.after(time.Minute))
		equal(t, [2]int{len(all), len(slices.Compact(idsOf(all)))}, [2]int{4100, 4100})
	})
}

func TestARestartDuringACrashLoopGivesNoSecondID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pair, at := newPod("pair"), time.Now().Add(-30*time.Second)
		pair.Spec.Containers = append(pair.Spec.Containers, corev1.Container{Name: "b"})
		n := newNode(t, pair)
		n.log.Print(at, sandboxVictim(pair, 1, "worker", 900).GroupReport()...) // two instances ago
		n.run(oom.Options{Since: at}, oom.Scope{})
		equal(t, n.after(time.Hour), nil)
		equal(t, n.unreported("unattributed"), 1)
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
