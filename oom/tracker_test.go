package oom_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

func TestAKillIsRememberedForAsLongAsItsPodExists(t *testing.T) {
	clock := clocktest.NewFake(noon)
	observer, pod := newObserver(t, oom.Options{Clock: clock}), newPod("a")
	killed := oomcase.Killed(pod, noon)
	feed(observer, killed, pod)
	clock.Step(365 * 24 * time.Hour)
	observer.OnUpdate(pod, killed)
	only(t, drain(observer))
}

func TestWhatIsRememberedGoesAfterThePodsDo(t *testing.T) {
	clock := clocktest.NewFake(noon)
	before := testkit.LiveHeap()
	observer := newObserver(t, oom.Options{Clock: clock})
	pod := oomcase.Evicted(oomcase.Killed(newPod("a"), noon), noon)
	for _, handle := range []func(){func() { observer.OnAdd(pod, true) }, func() { observer.OnDelete(pod) }} {
		for i := range 20_000 {
			pod.UID = types.UID(strconv.Itoa(i))
			handle()
		}
	}
	clock.Step(2 * time.Hour)
	observer.OnAdd(newPod("new"), false)
	if grown := testkit.LiveHeap() - before; grown > 200_000 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	equal(t, observer.Remembered(), 1)
}

func TestAPodThatComesBackIsRememberedOnce(t *testing.T) {
	observer, pod := newObserver(t, oom.Options{}), newPod("a")
	observer.OnAdd(pod, false)
	observer.OnDelete(pod)
	observer.OnAdd(pod, false)
	equal(t, observer.Remembered(), 1)
}

func TestAFloodOfEventsIsRememberedOnlyUpToABound(t *testing.T) {
	observer, event := newObserver(t, oom.Options{Clock: clocktest.NewFake(noon)}), oomcase.Event(newPod("a"), noon)
	event.Annotations = nil
	event.Message = oomcase.LowOnMemory
	for i := range 120_000 {
		event.InvolvedObject.UID = types.UID(strconv.Itoa(i))
		observer.OnAdd(event, true)
	}
	if got := observer.Remembered(); got < 50_000 || got > 100_000 {
		t.Errorf("remembers %d evictions, want 50,000 to 100,000", got)
	}
}

func TestAWeekOfChurnGrowsNothing(t *testing.T) {
	const day, step = 24 * time.Hour, 5 * time.Minute
	clock := clocktest.NewFake(noon)
	observer := newObserver(t, oom.Options{Clock: clock, Registerer: prometheus.NewRegistry()})
	looping, replaced := newPod("looping"), newPod("replaced")
	var daily []int
	for elapsed := step; elapsed <= 7*day; elapsed += step {
		clock.Step(step)
		name, now := elapsed.String(), clock.Now()

		restarted, replacement := oomcase.Restarted(looping, now), oomcase.Killed(newPod("replaced"), now)
		replacement.UID = types.UID(name)
		observer.OnUpdate(looping, restarted)
		observer.OnUpdate(replaced, replacement)
		looping, replaced = restarted, replacement

		job := oomcase.Pod("namespace-"+name, "job-"+name)
		feed(observer, job)
		feed(observer, oomcase.Event(job, now))
		observer.OnDelete(oomcase.Evicted(job, now))
		feed(observer, oomcase.Event(newPod("unseen-"+name), now))

		equal(t, len(drain(observer)), 4)
		if elapsed%day == 0 {
			daily = append(daily, observer.Remembered())
		}
	}
	if daily[6] > daily[1] {
		t.Errorf("entries at the end of each day: %v", daily)
	}
}
