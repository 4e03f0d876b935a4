package workqueuectl_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

// A lingeringInformer, like client-go's, may still be in a call of its handler
// after that was removed.
type lingeringInformer struct {
	*stubInformer
	lastCallDone chan struct{}
	removalErr   error
}

func (l lingeringInformer) AddEventHandlerWithOptions(h cache.ResourceEventHandler, o cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	o.Logger.Info("From the informer")
	_, err := l.stubInformer.AddEventHandlerWithOptions(h, o)
	return l, err
}

func (l lingeringInformer) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error {
	return l.removalErr
}

func (l lingeringInformer) ShutdownChan() <-chan struct{} { return l.lastCallDone }

func TestRunWaitsForTheInformersLastCallAndIgnoresIt(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := lingeringInformer{newInformer(), make(chan struct{}), nil}
		r.build(options{}, succeed)
		r.check(workqueuectl.WatchMapped(r.Controller, informer, func(*corev1.Pod) []key {
			r.note("key function")
			return nil
		}))
		r.start()
		r.wantLog(`"From the informer" controller="test"`)
		informer.list()
		r.cancel()
		r.wantStillRunning()
		informer.change()
		informer.OnAdd("the wrong type", false)
		close(informer.lastCallDone)
		r.check(<-r.exited)
		r.wantCalls()
	})
}

func TestAHandlerThatCannotBeRemovedFailsRunButTheOthersAreRemoved(t *testing.T) {
	inBubble(t, func(r *rig) {
		first, second := lingeringInformer{newInformer(), nil, errBoom}, newInformer()
		r.build(options{}, succeed)
		r.check(workqueuectl.WatchSelf(r.Controller, first))
		r.check(workqueuectl.WatchSelf(r.Controller, second))
		r.start()
		r.cancel()
		if err := <-r.exited; !errors.Is(err, errBoom) || !second.removed {
			t.Errorf("Run returned %v, and the second handler's removal is %v", err, second.removed)
		}
	})
}

func TestAfterARefusalNoMoreHandlersAreAddedAndNoKeyRuns(t *testing.T) {
	inBubble(t, func(r *rig) {
		first, second := newInformer(), newInformer()
		first.refusal = errBoom
		r.build(options{}, succeed)
		r.check(workqueuectl.WatchSelf(r.Controller, first))
		r.check(workqueuectl.WatchSelf(r.Controller, second))
		r.Add(a)
		r.start()
		testkit.ErrorContains(t, <-r.exited, "adding an event handler: boom")
		r.wantCalls()
		r.wantSynced(false)
		if first.removed || second.ResourceEventHandler != nil {
			t.Error("the refused handler was removed, or the next one was added")
		}
	})
}

func TestTheWrongTypeInAnyNotificationStopsTheController(t *testing.T) {
	right, wrong := pod("a", "A", 1), &corev1.Node{}
	for name, notify := range map[string]func(cache.ResourceEventHandler){
		"add":       func(h cache.ResourceEventHandler) { h.OnAdd(wrong, false) },
		"old":       func(h cache.ResourceEventHandler) { h.OnUpdate(wrong, right) },
		"new":       func(h cache.ResourceEventHandler) { h.OnUpdate(right, wrong) },
		"delete":    func(h cache.ResourceEventHandler) { h.OnDelete(wrong) },
		"tombstone": func(h cache.ResourceEventHandler) { h.OnDelete(cache.DeletedFinalStateUnknown{Obj: wrong}) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				informer := newInformer()
				forObjects[*corev1.Pod](r, informer, options{}, succeed)
				informer.list()
				notify(informer)
				testkit.ErrorContains(t, <-r.exited, "delivers *v1.Node where *v1.Pod is wanted")
				r.wantCalls()
				r.wantErr("stopped")
			})
		})
	}
}

func TestATombstoneWithNoObjectIsNoFault(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := r.watchSelf(options{}, succeed)
		informer.list()
		informer.OnDelete(cache.DeletedFinalStateUnknown{Key: "a"})
		r.wantHealthy()
		r.stop()
	})
}

func TestAFilterThatEndsItsGoroutineStopsTheController(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := r.watchSelf(options{}, succeed, func(_, _ metav1.Object) bool {
			runtime.Goexit()
			return true
		})
		go informer.change()
		testkit.ErrorContains(t, <-r.exited, "runtime.Goexit was called")
	})
}

func TestTheFaultOfAnOuterControllerIsNotThatOfOneInItsHandler(t *testing.T) {
	inBubble(t, func(r *rig) {
		inner, err := workqueuectl.New("inner", succeed, options{})
		r.check(err)
		informer := r.watchSelf(options{}, func(ctx context.Context, _ key) (result, error) {
			if err := inner.Run(ctx); err != nil {
				t.Errorf("the inner Run returned %v", err)
			}
			return result{}, nil
		})
		informer.list(pod("a", "A", 1))
		informer.OnAdd("the wrong type", false)
		testkit.ErrorContains(t, <-r.exited, "delivers string")
	})
}

func TestASlowInitialListIsLoggedOnceAMinute(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		informer := r.watchSelf(options{}, succeed)
		for i, step := range []time.Duration{10 * time.Second, time.Minute, time.Minute} {
			r.step(step - 1)
			before := len(r.logs.Containing("Still waiting"))
			r.step(1)
			if after := len(r.logs.Containing("Still waiting")); before != i || after != i+1 {
				r.Fatalf("step %d logged:\n%s", i, r.logged())
			}
		}
		informer.list()
		r.step(time.Hour)
		if lines := r.logs.Containing(""); len(lines) != 3 {
			r.Errorf("logged %q", lines)
		}
	})
}

func TestOnlyTheKeysOfInitialListsHoldUpHasSynced(t *testing.T) {
	inBubble(t, func(r *rig) {
		g, informer := make(gate), newInformer()
		r.build(options{}, g.handle)
		r.check(workqueuectl.WatchMapped(r.Controller, informer, func(p *corev1.Pod) []key { return []key{named(p.Name)} }))
		r.start()
		informer.list(pod("a", "A", 1), pod("a", "B", 1))
		informer.OnAdd(pod("new", "C", 1), false)
		informer.OnUpdate(pod("resynced", "D", 1), pod("resynced", "D", 1))
		r.wantSynced(false)
		g <- nil
		r.wantSynced(true)
		informer.OnAdd(pod("late", "E", 1), true)
		r.wantSynced(true)
	})
}

func TestAddsDuringTheGraceAreIgnored(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{ShutdownGrace: time.Minute}, untilCancelled)
		r.Add(b)
		r.wantCalls("b")
		r.cancel()
		synctest.Wait()
		r.Add(a)
		r.AddAfter(a, time.Second)
		r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Idle})
		r.stop()
	})
}

func TestTheKeysOfAnEventThatOutlastsTheStopAreIgnored(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := newInformer()
		r.build(options{ShutdownGrace: time.Minute}, untilCancelled)
		r.check(workqueuectl.WatchMapped(r.Controller, informer, func(*corev1.Pod) []key {
			r.cancel()
			r.wantStillRunning()
			return []key{a}
		}))
		r.start()
		r.Add(b)
		informer.list()
		informer.OnAdd(pod("a", "A", 1), false)
		r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Idle})
		r.stop()
	})
}

func TestOnlyTheStartOfADeletionSkipsTheBackoff(t *testing.T) {
	inBubble(t, func(r *rig) {
		deleting := func(version int) *corev1.Pod {
			p := pod("a", "A", version)
			p.DeletionTimestamp = &metav1.Time{}
			return p
		}
		informer := r.watchSelf(options{}, fail)
		informer.list(deleting(1))
		r.wantCalls("a")
		informer.OnUpdate(deleting(1), deleting(2))
		r.wantCalls()
	})
}

func TestAFilterGetsTheOldStateFirstAndTheCallersSliceIsNotKept(t *testing.T) {
	inBubble(t, func(r *rig) {
		filters := []workqueuectl.Filter{func(old, cur metav1.Object) bool {
			r.note(state(old) + " " + state(cur))
			return false
		}}
		informer := r.watchSelf(options{}, succeed, filters...)
		filters[0] = nil
		informer.list()
		informer.change()
		r.wantCalls("A1 A2")
	})
}

func TestWatchSelfKeepsTheNamespace(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.watchSelf(options{}, succeed).list(&corev1.Pod{Namespace: "shop", Name: "a"})
		r.wantCalls("shop/a")
	})
}
