package oom_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

func runInformer(t *testing.T, informer cache.SharedIndexInformer) (stop func() error) {
	t.Helper()
	defer synctest.Wait()
	return testkit.Start(t.Context(), t, func(ctx context.Context) error {
		informer.RunWithContext(ctx)
		return nil
	})
}

func startFrom(t *testing.T, opts oom.Options, scope oom.Scope, pods oom.Informer, events ...oom.Informer) (observer *oom.Observer, stop func() error) {
	t.Helper()
	defer synctest.Wait()
	observer = newObserver(t, opts)
	return observer, testkit.Start(t.Context(), t, func(ctx context.Context) error { return observer.RunFrom(ctx, scope, pods, events...) })
}

// startOnInformers runs an observer on informers of all pods and Events.
func startOnInformers(t *testing.T, client *fake.Clientset, opts oom.Options, scope oom.Scope) *oom.Observer {
	t.Helper()
	core := informers.NewSharedInformerFactory(client, time.Second).Core().V1()
	runInformer(t, core.Pods().Informer())
	runInformer(t, core.Events().Informer())
	observer, _ := startFrom(t, opts, scope, core.Pods().Informer(), core.Events().Informer())
	synctest.Sleep(time.Second)
	return observer
}

func TestRunFromKeepsEventsWaitingUntilThePodsHaveSynced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := newPod("a")
		sandbox := oomcase.SandboxEvent(pod, noon)
		factory := informers.NewSharedInformerFactory(fake.NewSimpleClientset(pod, oomcase.Event(pod, noon), &eventsv1.Event{
			ObjectMeta: sandbox.ObjectMeta, Regarding: sandbox.InvolvedObject, Reason: sandbox.Reason, Note: sandbox.Message,
		}), 0)
		pods, events, v1Events := factory.Core().V1().Pods().Informer(), factory.Core().V1().Events().Informer(), factory.Events().V1().Events().Informer()
		runInformer(t, events)
		runInformer(t, v1Events)
		observer, _ := startFrom(t, oom.Options{Since: time.Now()}, oom.Scope{}, pods, events, v1Events)
		synctest.Sleep(time.Minute)
		testkit.ErrorContains(t, observer.Err(), "not synced")
		equal(t, drain(observer), nil)

		runInformer(t, pods)
		synctest.Sleep(time.Second)
		testkit.Check(t, observer.Err())
		records := drain(observer)
		equal(t, summaries(records), []string{"Evicted a/app", "OOMKilled a/"})
		equal(t, [2]string{records[0].OwnerName, records[1].OwnerName}, [2]string{"web", "web"})
	})
}

func TestRunFromReportsOnlyTheScopeOfInformersThatHoldMore(t *testing.T) {
	for _, scope := range []oom.Scope{{Namespace: "shop"}, {Node: "node-a"}, {LabelSelector: "tier=db"}} {
		synctest.Test(t, func(t *testing.T) {
			in, out := newPod("in"), oomcase.Pod("elsewhere", "out")
			in.Labels, out.Spec.NodeName = map[string]string{"tier": "db"}, "node-b"
			client := fake.NewSimpleClientset()
			observer := startOnInformers(t, client, oom.Options{}, scope)
			create(t, client, oomcase.Killed(out, noon), oomcase.Event(out, noon), oomcase.Killed(in, noon), oomcase.Event(in, noon))
			synctest.Sleep(time.Minute) // with resyncs
			equal(t, podsOf(drain(observer)), []string{"in", "in"})
			equal(t, observer.Remembered(), 3) // the pod, its kill and its eviction
		})
	}
}

type checkedInformer struct {
	oom.Informer
	failing atomic.Bool
}

func (i *checkedInformer) Err() error { return failWhile(&i.failing)() }

func TestErrPassesOnWhatAnInformerKnows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core := informers.NewSharedInformerFactory(fake.NewSimpleClientset(), 0).Core().V1()
		pods := &checkedInformer{Informer: core.Pods().Informer()}
		runInformer(t, core.Pods().Informer())
		stopEvents := runInformer(t, core.Events().Informer())
		observer, _ := startFrom(t, oom.Options{}, oom.Scope{}, pods, core.Events().Informer())
		synctest.Sleep(time.Second)
		testkit.Check(t, observer.Err())
		pods.failing.Store(true)
		equal(t, errors.Is(observer.Err(), errAway), true)
		pods.failing.Store(false)
		testkit.Check(t, stopEvents())
		testkit.ErrorContains(t, observer.Err(), "events: the informer has stopped")
		equal(t, observer.HasSynced(), true)
	})
}

func TestRunFromRefusesTheWrongInformers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core := informers.NewSharedInformerFactory(fake.NewSimpleClientset(newPod("a"), oomcase.Event(newPod("a"), noon)), 0).Core().V1()
		pods, events := core.Pods().Informer(), core.Events().Informer()
		runInformer(t, pods)
		runInformer(t, events)
		for want, given := range map[string][]oom.Informer{
			"informer of pods is nil": {nil}, "events[0] is nil": {pods, nil}, "events[1] is nil": {pods, events, nil},
			"pods: got a *v1.Event": {events}, "events: got a *v1.Pod": {pods, pods},
		} {
			testkit.ErrorContains(t, newObserver(t, oom.Options{}).RunFrom(t.Context(), oom.Scope{}, given[0], given[1:]...), want)
		}
	})
}

func TestTheGaugeIsThatOfTheObserversThatRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewPedanticRegistry()
		gauge := func() []float64 {
			if value, ok := testkit.Metrics(t, registry)["nodekit_oom_healthy"]; ok {
				return []float64{value}
			}
			return nil
		}
		opts := oom.Options{Registerer: registry}
		killPods(newObserver(t, opts), "a")
		equal(t, gauge(), nil) // a handler has no health

		informer := informers.NewSharedInformerFactory(fake.NewSimpleClientset(), 0).Core().V1().Pods().Informer()
		runInformer(t, informer)
		flaky := &checkedInformer{Informer: informer}
		_, stopSound := startFrom(t, opts, oom.Scope{}, informer)
		_, stopFlaky := startFrom(t, opts, oom.Scope{}, flaky)
		synctest.Sleep(time.Second)
		equal(t, gauge(), []float64{1})
		flaky.failing.Store(true)
		equal(t, gauge(), []float64{0})
		testkit.Check(t, stopFlaky())
		equal(t, gauge(), []float64{1})
		testkit.Check(t, stopSound())
		equal(t, gauge(), []float64{0})
	})
}
