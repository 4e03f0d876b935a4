package oom_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

// killPods has a new pod of each name killed and deleted.
func killPods(observer *oom.Observer, names ...string) {
	for _, name := range names {
		observer.OnDelete(oomcase.Killed(newPod(name), noon))
	}
}

func numbers(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}

func TestNewNamesTheBadField(t *testing.T) {
	_, err := oom.New(oom.Options{MaxPending: -1})
	testkit.ErrorContains(t, err, "Options.MaxPending is -1")

	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "nodekit_oom_records_total"}))
	_, err = oom.New(oom.Options{Registerer: registry})
	testkit.ErrorContains(t, err, "Options.Registerer")
}

func TestOfTheInitialListOnlyWhatHappenedSinceIsReported(t *testing.T) {
	for since, want := range map[time.Time][]string{
		{}:                               nil,
		noon.Add(time.Second):            nil,
		noon:                             {"killed", "evicted", "event"},
		noon.Add(500 * time.Millisecond): {"killed", "evicted", "event"}, // it may have been at .7
	} {
		observer := newObserver(t, oom.Options{Since: since})
		for _, obj := range []any{
			oomcase.Killed(newPod("killed"), noon), oomcase.Evicted(newPod("evicted"), noon), oomcase.Event(newPod("event"), noon),
		} {
			observer.OnAdd(obj, true)
			observer.OnUpdate(obj, obj)
		}
		equal(t, podsOf(drain(observer)), want)
	}
}

func TestSinceHidesNothingThatComesAfterTheInitialList(t *testing.T) {
	observer := newObserver(t, oom.Options{Since: noon.Add(time.Hour)})
	killPods(observer, "late")
	only(t, drain(observer))
}

func TestASuccessorGivesTheSameIDs(t *testing.T) {
	pod := newPod("a")
	first, successor := newObserver(t, oom.Options{}), newObserver(t, oom.Options{Since: noon})
	feed(first, pod, oomcase.Killed(pod, noon))
	feed(first, oomcase.Event(pod, noon))
	successor.OnAdd(oomcase.Evicted(oomcase.Restarted(pod, noon), noon), true)
	records := drain(first)
	equal(t, len(records), 2)
	equal(t, drain(successor), records)
}

func TestHandlersTakeAnythingAndComplainOnceAMinute(t *testing.T) {
	var logs testkit.Logs
	observer := newObserver(t, oom.Options{Logger: logs.Logger(), Clock: clocktest.NewFake(noon)})
	junk := []any{
		nil, &corev1.Node{}, 7, hostile, corev1.Pod{}, &corev1.Pod{}, &corev1.Event{}, &eventsv1.Event{}, newPod("a"),
		(*corev1.Pod)(nil), (*corev1.Event)(nil), (*eventsv1.Event)(nil), cache.DeletedFinalStateUnknown{},
	}
	for _, a := range junk {
		observer.OnAdd(a, false)
		observer.OnDelete(a)
		observer.OnDelete(cache.DeletedFinalStateUnknown{Obj: a})
		for _, b := range junk {
			observer.OnUpdate(a, b)
		}
	}
	equal(t, drain(observer), nil)
	if got := logs.Containing(""); len(got) != 1 || !strings.Contains(got[0], "*v1.Node") {
		t.Errorf("logged %q, want one line about the Node", got)
	}
	for i, old := range junk {
		pod := oomcase.Killed(newPod(strconv.Itoa(i)), noon)
		pod.Spec = corev1.PodSpec{}
		observer.OnUpdate(old, pod)
	}
	equal(t, len(drain(observer)), len(junk))
}

func TestAnUpdateWithNoKillAllocatesNothingAndTakesNoLock(t *testing.T) {
	observer := newObserver(t, oom.Options{Registerer: prometheus.NewRegistry()})
	old, pod := newPod("a"), oomcase.Restarted(newPod("a"), noon)
	app(pod).LastTerminationState.Terminated.Reason = "Error"
	observer.Locked(func() {
		equal(t, testing.AllocsPerRun(100, func() { observer.OnUpdate(old, pod) }), 0)
		old.UID, pod.UID = "", "" // as the fake clientset has them
		equal(t, testing.AllocsPerRun(100, func() { observer.OnUpdate(old, pod) }), 0)
	})
}

func TestAnUpdateWithAKnownKillAllocatesNothing(t *testing.T) {
	observer, pod := newObserver(t, oom.Options{}), oomcase.Restarted(newPod("a"), noon)
	observer.OnAdd(pod, true)
	equal(t, testing.AllocsPerRun(100, func() { observer.OnUpdate(pod, pod) }), 0)
}

func TestPastMaxPendingRecordsAreDroppedAndLogged(t *testing.T) {
	var logs testkit.Logs
	clock := clocktest.NewFake(noon)
	observer := newObserver(t, oom.Options{MaxPending: 2, Logger: logs.Logger(), Clock: clock})
	killPods(observer, "a", "b", "c", "d")
	clock.Step(time.Minute)
	killPods(observer, "e")
	equal(t, podsOf(drain(observer)), []string{"a", "b"})
	const line = `"Dropping OOM records" err="too many records are waiting to be read" `
	equal(t, len(logs.Containing("")), 2)
	equal(t, len(logs.Containing(line+"maxPending=2 droppedSoFar=1")), 1)
	equal(t, len(logs.Containing(line+"skipped=1 maxPending=2 droppedSoFar=3")), 1)

	killPods(observer, "f")
	equal(t, podsOf(drain(observer)), []string{"f"})
}

func TestAHundredThousandRecordsCanWaitAndThenCostNothing(t *testing.T) {
	var logs testkit.Logs
	before := testkit.LiveHeap()
	observer, pod := newObserver(t, oom.Options{Logger: logs.Logger()}), oomcase.Killed(newPod("a"), noon)
	for i := range 100_001 {
		app(pod).State.Terminated.ContainerID = strconv.Itoa(i)
		observer.OnUpdate(pod, pod)
	}
	equal(t, len(drain(observer)), 100_000)
	equal(t, len(logs.Containing("")), 1)
	if grown := testkit.LiveHeap() - before; grown > 200_000 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	equal(t, observer.Remembered(), 1+64)
}

func TestBreakingOutOfRecordsLosesNothing(t *testing.T) {
	observer := newObserver(t, oom.Options{})
	killPods(observer, "a", "b", "c")
	for record := range observer.Records(t.Context()) {
		equal(t, record.Pod, "a")
		break
	}
	equal(t, podsOf(drain(observer)), []string{"b", "c"})
}

func TestRecordsEndsWithWhatWasPendingEvenIfMoreKeepsComing(t *testing.T) {
	observer := newObserver(t, oom.Options{})
	killPods(observer, "a", "b")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for record := range observer.Records(ctx) {
		killPods(observer, record.Pod+"2")
	}
	equal(t, podsOf(drain(observer)), []string{"a2", "b2"})
}

func TestConsumersThatLeaveWakeThoseThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observer := newObserver(t, oom.Options{})
		var consumers sync.WaitGroup
		for range 10 {
			consumers.Go(func() {
				for range observer.Records(t.Context()) {
					return
				}
			})
		}
		synctest.Wait()
		killPods(observer, numbers(11)...)
		consumers.Wait()
		equal(t, podsOf(drain(observer)), []string{"10"})
	})
}

func TestConcurrentHandlersAndConsumersShareEachRecordOnce(t *testing.T) {
	observer := newObserver(t, oom.Options{Registerer: prometheus.NewRegistry()})
	ctx, cancel := context.WithCancel(t.Context())
	names := numbers(500)
	var handlers, consumers sync.WaitGroup
	var got [3][]oom.Record
	for i := range got {
		consumers.Go(func() { got[i] = slices.Collect(observer.Records(ctx)) })
		handlers.Go(func() { killPods(observer, names...) })
	}
	handlers.Wait()
	cancel()
	consumers.Wait()
	equal(t, slices.Sorted(slices.Values(podsOf(slices.Concat(got[:]...)))), slices.Sorted(slices.Values(names)))
}
