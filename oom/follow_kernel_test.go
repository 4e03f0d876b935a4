package oom_test

import (
	"context"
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
			equal(t, strings.Contains(n.Err().Error(), "CAP_SYSLOG"), want == "CAP_SYSLOG")
			equal(t, testkit.Metrics(t, n.registry)["nodekit_oom_healthy"], 0)
			equal(t, n.logs.Containing("log again"), nil)
			n.print("any record")
			testkit.Check(t, n.Err())
			equal(t, len(n.logs.Containing("log again")), 1)
			n.print(oomcase.Worker(pod, 8).GroupReport()...)
			only(t, n.after(0))
		})
	}
}

func TestAReadThatFailedIsNotRetriedAtOnce(t *testing.T) {
	onNode(t, func(t *testing.T, n *node, pod *corev1.Pod) {
		t.Helper()
		n.log.Fail(syscall.EIO)
		n.print(oomcase.Worker(pod, 8).GroupReport()...)
		equal(t, n.after(0), nil)
		only(t, n.after(time.Minute))
	})
}

type slowToClose struct{ *oomcase.KernelLog }

func (l slowToClose) Close() error {
	time.Sleep(time.Second)
	return l.KernelLog.Close()
}

func TestRunEndsByItselfIfTheLogIsDeniedAndWaitsForClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := slowToClose{oomcase.NewKernelLog(boot)}
		log.Fail(fs.ErrPermission)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := newObserver(t, oom.Options{Kernel: log}).Run(ctx, fake.NewSimpleClientset().CoreV1(), oom.Scope{})
		testkit.ErrorContains(t, err, "CAP_SYSLOG", "privileged")
		equal(t, errors.Is(err, fs.ErrPermission), true)
		testkit.Check(t, ctx.Err())
		equal(t, log.Closed(), true)
	})
}

func TestRunClosesTheLogHoweverItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped := newNode(t).run(oom.Options{}, oom.Scope{})
		testkit.Check(t, stopped.stop())
		refused := newNode(t).run(oom.Options{}, oom.Scope{Node: "a b"})
		testkit.ErrorContains(t, refused.stop(), "Scope.Node")
		equal(t, [2]bool{stopped.log.Closed(), refused.log.Closed()}, [2]bool{true, true})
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

func TestHistoryFromTheAPIWaitsOnlyUntilTheBacklogEnds(t *testing.T) {
	for _, end := range []func(notifyingLog){
		func(log notifyingLog) { (<-log.idle)() },
		func(log notifyingLog) { log.Fail(io.EOF) }, // a file in place of the device
	} {
		synctest.Test(t, func(t *testing.T) {
			log, at := notifyingLog{oomcase.NewKernelLog(boot), make(chan func(), 1)}, time.Now().Add(-time.Hour)
			opts := oom.Options{Kernel: log, Since: at, Logger: new(testkit.Logs).Logger()}
			observer := start(t, fake.NewSimpleClientset(oomcase.Killed(newPod("a"), at)), opts, oom.Scope{})
			synctest.Sleep(10 * time.Second)
			equal(t, drain(observer), nil)
			end(log)
			synctest.Wait()
			only(t, drain(observer))
			equal(t, observer.HasSynced(), true)
		})
	}
}

func TestALogThatHasNothingNewHasRecovered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := notifyingLog{oomcase.NewKernelLog(boot), make(chan func(), 1)}
		log.Fail(syscall.EIO)
		observer := start(t, fake.NewSimpleClientset(), oom.Options{Kernel: log, Logger: new(testkit.Logs).Logger()}, oom.Scope{})
		equal(t, errors.Is(observer.Err(), syscall.EIO), true)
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
