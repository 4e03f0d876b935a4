package workqueuectl_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

// state writes an object as its UID and version: "A1".
func state(obj metav1.Object) string { return string(obj.GetUID()) + obj.GetResourceVersion() }

// forObjects starts a controller that notes each call, and then ends it as handle does.
func forObjects[T metav1.Object](r *rig, informer workqueuectl.Informer, opts options, handle func(context.Context, key) (result, error)) {
	r.Helper()
	call := func(ctx context.Context, text string) error {
		r.note(text)
		_, err := handle(ctx, a)
		return err
	}
	opts.Clock, opts.Retry = r.clock, exact
	var err error
	r.Controller, err = workqueuectl.ForObjects("test", informer, workqueuectl.Handler[T]{
		Created: func(ctx context.Context, obj T) error { return call(ctx, "created "+state(obj)) },
		Updated: func(ctx context.Context, old, cur T) error { return call(ctx, "updated "+state(old)+" "+state(cur)) },
		Deleted: func(ctx context.Context, last T) error { return call(ctx, "deleted "+state(last)) },
	}, opts)
	r.check(err)
	r.start()
}

// handledA1 returns the informer and gate of a controller that has handled pod A1.
func handledA1(r *rig, opts options) (*stubInformer, gate) {
	r.Helper()
	informer, g := newInformer(), make(gate)
	forObjects[*corev1.Pod](r, informer, opts, g.handle)
	informer.list(pod("a", "A", 1))
	g <- nil
	r.wantCalls("created A1")
	return informer, g
}

func TestUpdatedGetsTheLastHandledStateHoweverManyEventsMerged(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		informer, g := handledA1(r, options{})
		informer.OnUpdate(pod("a", "A", 1), pod("a", "A", 2))
		r.wantCalls("updated A1 A2")
		informer.OnUpdate(pod("a", "A", 2), pod("a", "A", 3))
		g <- errBoom
		informer.OnUpdate(pod("a", "A", 3), pod("a", "A", 4))
		r.wantCallsAfter(time.Second, "updated A1 A4")
		informer.OnUpdate(pod("a", "A", 4), pod("a", "A", 5))
		informer.OnUpdate(pod("a", "A", 5), pod("a", "A", 6))
		close(g)
		r.wantCalls("updated A4 A6")
	})
}

func TestDeletedKeepsTheLastStateThroughRetriesAndGoesBeforeCreated(t *testing.T) {
	for name, replace := range map[string]func(cache.ResourceEventHandler){
		"watch": func(h cache.ResourceEventHandler) {
			h.OnDelete(pod("a", "A", 1))
			h.OnAdd(pod("a", "B", 2), false)
		},
		"tombstone": func(h cache.ResourceEventHandler) {
			h.OnDelete(cache.DeletedFinalStateUnknown{Key: "a", Obj: pod("a", "A", 1)})
			h.OnAdd(pod("a", "B", 2), false)
		},
		"relist": func(h cache.ResourceEventHandler) { h.OnUpdate(pod("a", "A", 1), pod("a", "B", 2)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				informer, g := handledA1(r, options{})
				informer.OnAdd(pod("blocker", "X", 1), false) // so that both events come before the run
				r.wantCalls("created X1")
				replace(informer)
				g <- nil
				g <- errBoom
				r.wantCalls("deleted A1")
				informer.OnUpdate(pod("a", "B", 2), pod("a", "B", 3))
				r.wantCallsAfter(time.Second, "deleted A1")
				g <- nil
				g <- errBoom
				r.wantCalls("created B3")
				r.wantCallsAfter(time.Second, "created B3")
				close(g)
				r.wantNoMoreCalls()
			})
		})
	}
}

func TestADeletionTakesThePlaceOfAFailingCreatedAtOnce(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := newInformer()
		forObjects[*corev1.Pod](r, informer, options{}, fail)
		informer.list(pod("a", "A", 1))
		informer.OnDelete(pod("a", "A", 2))
		r.wantCalls("created A1", "deleted A2")
	})
}

func TestADroppedDeletedLetsCreatedGoOnWithAttemptsOfItsOwn(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, g := handledA1(r, options{MaxAttempts: 2, OnDrop: func(key, error) { r.note("dropped") }})
		informer.OnAdd(pod("blocker", "X", 1), false)
		r.wantCalls("created X1")
		informer.OnUpdate(pod("a", "A", 1), pod("a", "B", 2))
		g <- nil
		for range 4 {
			g <- errBoom
		}
		r.wantCalls("deleted A1", "deleted A1", "dropped", "created B2", "created B2", "dropped")
		r.wantNoMoreCalls()
	})
}

func TestADroppedUpdateIsStillOwedAtTheNextChangeButNotAtAResync(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, g := handledA1(r, options{})
		informer.OnUpdate(pod("a", "A", 1), pod("a", "A", 2))
		g <- backoff.Permanent(errBoom)
		r.wantCalls("updated A1 A2")
		informer.OnUpdate(pod("a", "A", 2), pod("a", "A", 2))
		r.wantNoMoreCalls()
		informer.OnUpdate(pod("a", "A", 2), pod("a", "A", 3))
		r.wantCalls("updated A1 A3")
	})
}

func TestForgetDiscardsAPendingDeleted(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, g := handledA1(r, options{})
		informer.OnDelete(pod("a", "A", 2))
		g <- errBoom
		r.wantCalls("deleted A2")
		r.Forget(a)
		informer.OnAdd(pod("a", "B", 3), false)
		r.wantCalls("created B3")
	})
}

func TestForgetDuringARunPutsOffTheUpdateBehindItUntilTheNextChange(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, g := handledA1(r, options{})
		informer.change()
		r.wantCalls("updated A1 A2")
		informer.OnUpdate(pod("a", "A", 2), pod("a", "A", 3))
		r.Forget(a)
		g <- nil
		r.wantNoMoreCalls()
		informer.OnUpdate(pod("a", "A", 3), pod("a", "A", 4))
		r.wantCalls("updated A2 A4")
	})
}

func TestResyncsAndAddsOfAnUnchangedObjectCallNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, _ := handledA1(r, options{})
		informer.OnUpdate(pod("a", "A", 1), pod("a", "A", 1))
		r.Add(a)
		r.Add(named("unknown"))
		r.wantNoMoreCalls()
		r.wantSilence()
	})
}

func TestEachEventTakesOneRun(t *testing.T) {
	inBubble(t, func(r *rig) {
		registry := prometheus.NewRegistry()
		informer, g := handledA1(r, options{Registerer: registry})
		r.wantMetric(registry, "workqueue_adds_total", 1)
		informer.OnDelete(pod("a", "A", 1))
		g <- backoff.Permanent(errBoom)
		r.wantMetric(registry, "workqueue_adds_total", 2)
	})
}

func TestNilFuncsAreSkipped(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := newInformer()
		var err error
		r.Controller, err = workqueuectl.ForObjects("test", informer, workqueuectl.Handler[*corev1.Pod]{
			Updated: func(_ context.Context, old, cur *corev1.Pod) error { r.note(state(old) + state(cur)); return nil },
		}, options{})
		r.check(err)
		r.start()
		informer.list(pod("a", "A", 1), pod("b", "B", 1))
		informer.OnUpdate(pod("a", "A", 1), pod("a", "A", 2))
		informer.OnDelete(pod("b", "B", 3))
		r.wantCalls("A1A2")
		r.wantSilence()
	})
}

func TestWithNoCreatedAnUpdateRightAfterTheCreationIsNotLost(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := newInformer()
		var err error
		r.Controller, err = workqueuectl.ForObjects("test", informer, workqueuectl.Handler[*corev1.Pod]{
			Updated: func(_ context.Context, old, cur *corev1.Pod) error { r.note(state(old) + state(cur)); return nil },
		}, options{})
		r.check(err)
		r.start()
		informer.OnAdd(pod("a", "A", 1), true) // no key runs yet, so the events meet
		informer.OnUpdate(pod("a", "A", 1), pod("a", "A", 2))
		informer.OnAdd(pod("b", "B", 1), false)
		informer.OnUpdate(pod("b", "B", 1), pod("b", "C", 2))
		informer.OnUpdate(pod("b", "C", 2), pod("b", "C", 3))
		informer.list()
		r.wantCalls("A1A2", "C2C3")
	})
}

func TestAddRetriesADroppedEvent(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, g := handledA1(r, options{})
		informer.change()
		g <- backoff.Permanent(errBoom)
		r.wantCalls("updated A1 A2")
		r.wantNoMoreCalls()
		r.Add(a)
		r.wantCalls("updated A1 A2")
	})
}

func TestAnUpdateDuringARunThatIsDroppedIsDelayedButNotLost(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, g := handledA1(r, options{})
		informer.change()
		r.wantCalls("updated A1 A2")
		informer.OnUpdate(pod("a", "A", 2), pod("a", "A", 3))
		g <- backoff.Permanent(errBoom)
		r.wantCallsAfter(time.Second, "updated A1 A3")
	})
}

func TestTheWatchFunctionsRefuseAControllerOfObjects(t *testing.T) {
	h := workqueuectl.Handler[*corev1.Pod]{Created: func(context.Context, *corev1.Pod) error { return nil }}
	c, err := workqueuectl.ForObjects("test", newInformer(), h, options{})
	testkit.Check(t, err)
	for _, err := range []error{
		workqueuectl.WatchSelf(c, newInformer()),
		workqueuectl.WatchOwned(c, newInformer(), workqueuectl.Owner{Kind: "Pod"}),
		workqueuectl.WatchMapped(c, newInformer(), func(*corev1.Pod) []key { return nil }),
	} {
		testkit.ErrorContains(t, err, "ForObjects takes no more informers")
	}
}

func TestForObjectsNamesTheBadArgument(t *testing.T) {
	h := workqueuectl.Handler[*corev1.Pod]{Created: func(context.Context, *corev1.Pod) error { return nil }}
	_, err := workqueuectl.ForObjects("test", nil, h, options{})
	testkit.ErrorContains(t, err, "informer is nil")
	_, err = workqueuectl.ForObjects("test", newInformer(), workqueuectl.Handler[*corev1.Pod]{}, options{})
	testkit.ErrorContains(t, err, "no func")
	_, err = workqueuectl.ForObjects("test", newInformer(), h, options{Workers: -1})
	testkit.ErrorContains(t, err, "Options.Workers")
}

func handlesType[T metav1.Object](t *testing.T, obj T) {
	t.Helper()
	inBubble(t, func(r *rig) {
		obj.SetUID("A")
		informer := newInformer()
		forObjects[T](r, informer, options{}, succeed)
		informer.list(obj)
		r.wantCalls("created A")
	})
}

func TestForObjectsTakesUnstructuredAndMetadataOnlyObjects(t *testing.T) {
	handlesType(t, &unstructured.Unstructured{})
	handlesType(t, &metav1.PartialObjectMetadata{})
}

func TestAnInformerOfTheWrongTypeFailsRunAndNamesBothTypes(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := newInformer()
		forObjects[*corev1.Node](r, informer, options{}, succeed)
		informer.list(pod("a", "A", 1))
		testkit.ErrorContains(t, <-r.exited, `controller "test": an informer delivers *v1.Pod where *v1.Node is wanted`)
	})
}

func TestForObjectsWorksOnTheFakeClientsetWhichSetsNoVersions(t *testing.T) {
	inBubble(t, func(r *rig) {
		node := &corev1.Node{Name: "a", UID: "A"}
		client := fake.NewClientset(node)
		factory := informers.NewSharedInformerFactory(client, time.Minute)
		forObjects[*corev1.Node](r, factory.Core().V1().Nodes().Informer(), options{}, succeed)
		factory.Start(r.Context().Done())
		r.step(time.Hour)
		r.wantCalls("created A")

		node.Spec.Unschedulable = true
		_, err := client.CoreV1().Nodes().Update(r.Context(), node, metav1.UpdateOptions{})
		r.check(err)
		r.wantCalls("updated A A")
		r.check(client.CoreV1().Nodes().Delete(r.Context(), "a", metav1.DeleteOptions{}))
		r.wantCalls("deleted A")
		r.stop()
	})
}

// A mirror is a Handler that keeps a copy of one name's object, and checks each
// call against the calls that succeeded before it.
type mirror struct {
	*rig
	gate    gate
	copy    *corev1.Pod
	deleted []*corev1.Pod // that Deleted has yet to handle
}

func (m *mirror) apply(ctx context.Context, valid bool, call string, commit func()) error {
	if !valid {
		m.Errorf("%s, with the copy %v and %d deletions owed", call, m.copy, len(m.deleted))
	}
	_, err := m.gate.handle(ctx, a)
	if err == nil {
		commit()
	}
	return err
}

func (m *mirror) handler() workqueuectl.Handler[*corev1.Pod] {
	return workqueuectl.Handler[*corev1.Pod]{
		Created: func(ctx context.Context, p *corev1.Pod) error {
			inTurn := len(m.deleted) == 0 || m.deleted[0].UID == p.UID
			return m.apply(ctx, m.copy == nil && inTurn, "created "+state(p), func() { m.copy = p })
		},
		Updated: func(ctx context.Context, old, cur *corev1.Pod) error {
			return m.apply(ctx, old == m.copy && old != cur && old.UID == cur.UID, "updated "+state(old), func() { m.copy = cur })
		},
		Deleted: func(ctx context.Context, last *corev1.Pod) error {
			return m.apply(ctx, len(m.deleted) > 0 && m.deleted[0] == last, "deleted "+state(last), func() { m.copy, m.deleted = nil, m.deleted[1:] })
		},
	}
}

// change makes one random change to the live object, and returns the new one.
func (m *mirror) change(h cache.ResourceEventHandler, live *corev1.Pod, version, choice int) *corev1.Pod {
	next := pod("a", types.UID(fmt.Sprint(version, "-")), version)
	switch {
	case live == nil:
		h.OnAdd(next, false)
	case choice == 0:
		m.deleted, next = append(m.deleted, live), nil
		h.OnDelete(live)
	case choice == 1:
		m.deleted = append(m.deleted, live)
		h.OnUpdate(live, next)
	default:
		next.UID = live.UID
		h.OnUpdate(live, next)
	}
	return next
}

func TestRandomEventsAndFailuresLeaveAMirrorInStep(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inBubble(t, func(r *rig) {
				random, informer := rand.New(rand.NewPCG(seed, 0)), newInformer()
				m := &mirror{rig: r, gate: make(gate)}
				var err error
				r.Controller, err = workqueuectl.ForObjects("test", informer, m.handler(), options{Workers: 2})
				r.check(err)
				r.start()
				informer.list()

				var live *corev1.Pod
				for version := range 300 {
					switch choice := random.IntN(16); {
					case choice < 6:
						live = m.change(informer, live, version, choice)
					case r.Status(a).State == workqueuectl.Running:
						m.gate <- []error{nil, nil, errBoom}[random.IntN(3)]
					default:
						time.Sleep(time.Second)
					}
					synctest.Wait()
				}
				close(m.gate)
				r.check(r.Drain(r.Context()))
				if m.copy != live || len(m.deleted) > 0 {
					t.Errorf("the copy is %v with %d deletions owed, want %v", m.copy, len(m.deleted), live)
				}
			})
		})
	}
}

func TestAChangeThatKeepsItsVersionAsOnTheFakeClientsetIsAnUpdate(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, changed := newInformer(), pod("a", "A", 1)
		var err error
		r.Controller, err = workqueuectl.ForObjects("test", informer, workqueuectl.Handler[*corev1.Pod]{
			Updated: func(_ context.Context, _, cur *corev1.Pod) error {
				r.note(cur.Spec.NodeName)
				return nil
			},
		}, options{})
		r.check(err)
		r.start()
		informer.list(pod("a", "A", 1))
		changed.Spec.NodeName = "node"
		informer.OnUpdate(pod("a", "A", 1), changed)
		r.wantCalls("node")
	})
}
