package condition_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/feed"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestWhenTheRoleArrivesLateTheFirstSuccessBringsTheWatchBack(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.breakWatch(errForbidden)
		r.server.inject(failWith(errForbidden))
		r.run()
		r.set(disk, yes)
		synctest.Sleep(20 * time.Minute)
		equal(r.t, "Err is forbidden", apierrors.IsForbidden(r.Err()), true)
		equal(r.t, "synced", r.HasSynced(), false)

		r.server.breakWatch(nil)
		r.server.inject(nil)
		r.check(r.flush(time.Minute))
		synctest.Wait()
		equal(r.t, "watching", r.metric("watching"), 1)
		r.server.erase(disk)
		r.wantStored(disk, yes)
		equal(r.t, "log lines about the watch", len(r.log.Containing("No permission to watch")), 1)
	})
}

func TestWritesTryARefusedWatchAtMostOnceAMinute(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.server.breakWatch(errForbidden)
		r.run()
		synctest.Sleep(time.Hour)
		equal(r.t, "synced", r.HasSynced(), true)
		watches := func() int { return len(r.server.requests()) - len(r.server.sent()) }
		before := watches()
		for i := range 120 {
			r.set(disk, flip(i))
			synctest.Sleep(5 * time.Second)
		}
		if n := watches() - before; n < 10 || n > 11 {
			r.t.Errorf("%d watches in 10 minutes", n)
		}
	})
}

func TestAWatchThatFailsSetsErrWhileWritesGoOn(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.breakWatch(errInternal)
		r.set(disk, yes)
		r.wantStored(disk, yes)
		equal(r.t, "Err has the cause", apierrors.IsInternalError(r.Err()), true)
		equal(r.t, "Err", r.Err().Error(), "condition: Node node-1: watch: "+errInternal.Error())
		equal(r.t, "watching", r.metric("watching"), 0)
		equal(r.t, "log lines", len(r.log.Containing("watch: Internal error")), 1)
		r.server.breakWatch(nil)
		synctest.Sleep(30 * time.Second)
		r.check(r.Err())
		equal(r.t, "watching", r.metric("watching"), 1)
	})
}

func TestHasSyncedWaitsForTheNodeOrForWordThatItIsMissing(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.deleteNode()
		r.run()
		equal(r.t, "synced", r.HasSynced(), false)
		testkit.ErrorContains(r.t, r.Err(), "not synced")
		synctest.Sleep(2 * time.Second)
		equal(r.t, "synced", r.HasSynced(), true)
	})
}

func TestAWatchThatStaysBehindOurAnswersLeadsToARead(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.run()
		r.server.lag(true)
		r.server.locked(func() { r.server.version = 1000 })
		r.set(disk, yes)
		// etcd is restored to a version between the watch's last and our answer's.
		r.server.locked(func() { r.server.version, r.server.backlog, r.server.lagging = 500, nil, false })
		r.server.erase(disk)
		synctest.Sleep(20*time.Second - 1)
		r.wantStored(disk, "")
		synctest.Sleep(1)
		r.wantStored(disk, yes)
	})
}

func TestAReadThatFailsIsMadeUpForBeforeAnAdoptedConditionIsWritten(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.server.put(disk, no)
		r.run()
		r.check(r.Adopt(healthyDisk))
		r.server.lag(true)
		r.server.locked(func() { r.server.version = 1000 })
		r.set(network, yes)
		r.server.locked(func() { r.server.version, r.server.backlog, r.server.lagging = 500, nil, false })
		r.server.put(disk, yes) // the watch shows it, but seems to lag
		r.server.inject(failWith(errInternal))
		synctest.Sleep(20 * time.Second)
		r.server.inject(nil)
		synctest.Sleep(time.Minute)
		r.wantStored(disk, yes)
		equal(r.t, "the adopted status", r.List()[0].Status, yes)
	})
}

func TestAWatchThatRepeatsItselfAndThenCatchesUpLeadsToNoRead(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.run()
		r.server.lag(true)
		r.set(disk, yes)
		r.set(disk, no)
		r.server.locked(func() { r.server.backlog = slices.Insert(r.server.backlog, 0, r.server.backlog[0]) })
		for r.server.deliverOne() {
			synctest.Sleep(time.Second)
		}
		synctest.Sleep(time.Hour)
		equal(r.t, "patches", len(r.server.sent()), 2)
	})
}

func TestAWatchThatIsFoundToDeliverNothingLeadsToARead(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		synctest.Sleep(time.Minute)
		r.server.lag(true)
		r.server.erase(disk)
		r.server.breakWatch(feed.ErrBlind)
		r.wantStored(disk, yes)
		testkit.ErrorContains(r.t, r.Err(), "delivers nothing")
	})
}

// slowToWatch takes a second to answer each watch.
type slowToWatch struct{ *server }

func (s slowToWatch) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	defer time.Sleep(time.Second)
	return s.server.Watch(ctx, opts)
}

func TestASuccessBeforeTheWatchFailsDoesNotShortenItsBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{clock: clock.Real{}, watchErr: errInternal}
		s.create(ready)
		r := rigOn(t, slowToWatch{s}, condition.Options{})
		r.run()
		r.set(disk, yes)
		synctest.Sleep(time.Second)
		equal(t, "watches", len(s.requests())-len(s.sent()), 1)
	})
}

func TestAWatchWhoseVersionsGoBackLeadsToAReadAtOnce(t *testing.T) {
	inBubble(t, condition.Options{Heartbeat: -1}, func(r *rig) {
		r.server.version = 1000
		r.run()
		r.set(disk, yes)
		r.server.locked(func() { r.server.version = 10 })
		r.server.erase(disk)
		r.wantStored(disk, yes)
	})
}

// onInformer returns a rig whose Node comes from an informer of all Nodes.
func onInformer(t *testing.T, wrap func(cache.SharedIndexInformer) condition.Informer) (r *rig, nodes fakeNodes, startInformer func() (stop func() error)) {
	t.Helper()
	nodes = newFakeNodes(t)
	informer := informers.NewSharedInformerFactory(nodes.client, 0).Core().V1().Nodes().Informer()
	return rigOn(t, nodes, condition.Options{Informer: wrap(informer), Heartbeat: -1}), nodes, func() func() error {
		defer synctest.Wait()
		return testkit.Start(t.Context(), t, func(ctx context.Context) error { informer.RunWithContext(ctx); return nil })
	}
}

func plain(informer cache.SharedIndexInformer) condition.Informer { return informer }

func TestTheCallersInformerTakesThePlaceOfTheWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, nodes, startInformer := onInformer(t, plain)
		nodes.create("other", left(disk, no))
		r.run()
		r.set(disk, yes)
		equal(t, "written before the informer runs", nodes.stored(disk).Status, yes)
		equal(t, "synced", r.HasSynced(), false)
		testkit.ErrorContains(t, r.Err(), "not synced")

		stopInformer := startInformer()
		r.check(r.Err())
		equal(t, "synced", r.HasSynced(), true)
		_, err := nodes.UpdateStatus(t.Context(), &corev1.Node{Name: nodeName}, metav1.UpdateOptions{})
		r.check(err)
		r.check(nodes.Delete(t.Context(), "other", metav1.DeleteOptions{}))
		synctest.Wait()
		equal(t, "repaired", nodes.stored(disk).Status, yes)
		patches := nodes.patches()
		synctest.Sleep(time.Hour)
		equal(t, "patches when idle", nodes.patches(), patches)
		watches := 0
		for _, action := range nodes.client.Actions() {
			if action.GetVerb() == "watch" {
				watches++
			}
		}
		equal(t, "watches", watches, 1)

		r.check(stopInformer())
		testkit.ErrorContains(t, r.Err(), "the informer has stopped")
		equal(t, "watching", r.metric("watching"), 0)
	})
}

func TestAnInformerThatLacksTheNodeLeadsToAReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, nodes, startInformer := onInformer(t, plain)
		r.check(nodes.Delete(t.Context(), nodeName, metav1.DeleteOptions{}))
		startInformer()
		r.run()
		equal(t, "Err is not found", apierrors.IsNotFound(r.Err()), true)
		nodes.create(nodeName)
		r.check(r.Err())
	})
}

type informerWithErr struct {
	condition.Informer
	err *atomic.Pointer[error]
}

func (i informerWithErr) Err() error { return *i.err.Load() }

func TestTheErrOfAnInformerIsPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var problem atomic.Pointer[error]
		problem.Store(new(error))
		r, _, startInformer := onInformer(t, func(i cache.SharedIndexInformer) condition.Informer { return informerWithErr{i, &problem} })
		startInformer()
		r.run()
		r.check(r.Err())
		problem.Store(new(error(errForbidden)))
		equal(t, "Err has the cause", errors.Is(r.Err(), errForbidden), true)
		equal(t, "in_sync", r.metric("in_sync"), 0)
	})
}

func TestAnInformerThatRefusesTheHandlerEndsRunAfterAFinalFlush(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, nodes, startInformer := onInformer(t, plain)
		r.check(startInformer()())
		r.set(disk, yes)
		testkit.ErrorContains(t, r.Run(t.Context()), "Options.Informer: ")
		equal(t, "stored", nodes.stored(disk).Status, yes)
	})
}

// A healthReporter lets a test speak to the handler as a nodekit.Watch does.
type healthReporter struct {
	condition.Informer
	handler cache.ResourceEventHandler
}

func (h *healthReporter) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	h.handler = handler
	return h.Informer.AddEventHandlerWithOptions(handler, opts)
}

func (h *healthReporter) report(err error) {
	if handler, ok := h.handler.(interface{ OnHealth(error) }); ok {
		handler.OnHealth(err)
	}
	synctest.Wait()
}

func TestOnlyTheReturnOfASharedWatchBringsARetryForward(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared healthReporter
		r, nodes, startInformer := onInformer(t, func(i cache.SharedIndexInformer) condition.Informer { shared.Informer = i; return &shared })
		nodes.client.PrependReactor("patch", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errInternal })
		startInformer()
		r.run()
		synctest.Sleep(time.Minute)
		equal(t, "patches when idle", nodes.patches(), 0)
		r.set(disk, yes)
		synctest.Sleep(5 * time.Minute)
		before := nodes.patches()
		for _, health := range []error{nil, errForbidden, errForbidden} {
			shared.report(health)
		}
		equal(t, "patches", nodes.patches(), before)
		equal(t, "log lines that call the watch optional", len(r.log.Containing("No permission")), 0)
		shared.report(nil)
		shared.report(nil)
		equal(t, "patches once it is back", nodes.patches(), before+1)
	})
}

func TestTheReturnOfASharedWatchFinishesAnAdoptionWithoutARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shared healthReporter
		r, nodes, startInformer := onInformer(t, func(i cache.SharedIndexInformer) condition.Informer { shared.Informer = i; return &shared })
		_, err := nodes.UpdateStatus(t.Context(), &corev1.Node{Name: nodeName, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{left(disk, yes)}}}, metav1.UpdateOptions{})
		r.check(err)
		nodes.client.PrependReactor("patch", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errInternal })
		startInformer()
		r.run()
		shared.report(errInternal)
		r.check(r.Adopt(healthyDisk))
		synctest.Sleep(time.Minute)
		equal(t, "adopted while nothing works", len(r.List()), 0)
		shared.report(nil)
		got, _ := r.Get(disk)
		equal(t, "the adopted status", got.Status, yes)
	})
}

func TestChangesOfTheNodeDoNotShortenTheBackoff(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.server.inject(failWith(errInternal))
		r.set(disk, yes)
		for i := range 60 {
			r.server.put(network, flip(i))
			synctest.Sleep(time.Second)
		}
		if n := len(r.server.sent()); n > 9 {
			r.t.Errorf("%d requests in a minute", n)
		}
	})
}

func TestAChangeDuringARequestThatFailsIsSeen(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, no)
		r.run()
		r.check(r.Adopt(healthyDisk))
		r.server.inject(hang)
		r.set(network, yes)
		r.server.put(disk, yes)
		synctest.Sleep(35 * time.Second)
		equal(r.t, "the adopted status", r.List()[0].Status, yes)
	})
}

func TestAChangeWithoutANewVersionLeadsToARead(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.set(disk, yes)
		r.server.reuseVersion()
		r.server.erase(disk)
		r.wantStored(disk, yes)
		equal(r.t, "reads", len(r.server.sent())-len(r.server.writes()), 1)
	})
}

func TestTheLackOfPermissionToWatchIsLoggedAgainOnlyAfterTheWatchHasWorked(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for _, step := range []struct {
			err   error
			lines int
		}{{errInternal, 0}, {errForbidden, 1}, {errInternal, 1}, {errForbidden, 1}, {nil, 1}, {errForbidden, 2}} {
			r.server.breakWatch(step.err)
			synctest.Sleep(16 * time.Minute)
			equal(r.t, "log lines", len(r.log.Containing("No permission to watch")), step.lines)
		}
	})
}

func TestASuccessAfterAFailureTriesTheWatchEvenWithinThatMinute(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.breakWatch(errForbidden)
		r.run()
		synctest.Sleep(time.Hour)
		r.set(disk, yes)
		r.server.inject(failWith(errInternal))
		r.set(disk, no)
		r.server.inject(nil)
		r.server.breakWatch(nil)
		synctest.Sleep(time.Second)
		equal(r.t, "watching", r.metric("watching"), 1)
	})
}
