package oom_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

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
