package nodekit_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/internal/informer"
	"github.com/nodekit/nodekit/internal/testkit"
)

func pod(name, version string) *corev1.Pod {
	return &corev1.Pod{
		Namespace: "ns", Name: name, ResourceVersion: version, ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubelet"}},
		Spec: corev1.PodSpec{NodeName: "here"},
	}
}

// watchPods returns a Watch that lists from the client, and gets its events from the test.
func watchPods(t *testing.T, pods ...runtime.Object) (*nodekit.Watch, *fake.Clientset, *watch.FakeWatcher) {
	t.Helper()
	client, events := fake.NewSimpleClientset(pods...), watch.NewFake()
	client.PrependWatchReactor("pods", func(clienttesting.Action) (bool, watch.Interface, error) {
		if events.IsStopped() {
			return true, watch.NewFake(), nil
		}
		return true, events, nil
	})
	w, err := nodekit.WatchPods(client.CoreV1().Pods(""), "here", nodekit.WatchOptions{})
	testkit.Check(t, err)
	return w, client, events
}

func subscribe(t *testing.T, w *nodekit.Watch, handler cache.ResourceEventHandler) cache.ResourceEventHandlerRegistration {
	t.Helper()
	registration, err := w.AddEventHandlerWithOptions(handler, cache.HandlerOptions{})
	testkit.Check(t, err)
	return registration
}

func describe(obj any) string {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		return "tombstone " + tombstone.Key + " of " + describe(tombstone.Obj)
	}
	if p, ok := obj.(*corev1.Pod); ok && p.ManagedFields == nil {
		return p.Name + p.ResourceVersion
	}
	return "not a pod without managed fields"
}

func (j *journal) OnAdd(obj any, initial bool) { j.add("add %s initial=%t", describe(obj), initial) }
func (j *journal) OnUpdate(old, obj any)       { j.add("update %s>%s", describe(old), describe(obj)) }
func (j *journal) OnDelete(obj any)            { j.add("delete %s", describe(obj)) }

func TestHandlersThatComeEarlyOrLateShareOneWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		elsewhere := pod("elsewhere", "2")
		elsewhere.Spec.NodeName = "there"
		w, client, events := watchPods(t, pod("a", "1"), elsewhere)
		var early, late journal
		first := subscribe(t, w, &early)
		if first.HasSynced() || w.HasSynced() {
			t.Error("synced before Run")
		}
		testkit.Start(t.Context(), t, w.Run)
		events.Modify(pod("a", "3"))
		early.expect(t, "add a1 initial=true", "update a1>a3")

		<-subscribe(t, w, &late).HasSyncedChecker().Done()
		late.expect(t, "add a3 initial=true")
		testkit.Check(t, w.RemoveEventHandler(first))
		testkit.Check(t, w.RemoveEventHandler(first))
		events.Add(pod("b", "4"))
		final := pod("a", "5")
		events.Delete(final)
		late.expect(t, "add b4 initial=false", "delete a5")
		if final.ManagedFields == nil {
			t.Error("the Watch has changed its client's object")
		}
		early.expect(t)
		if requests := client.Actions(); len(requests) != 2 {
			t.Errorf("got %v, want one list and one watch", requests)
		}

		events.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		late.expect(t, "add a1 initial=false", "delete tombstone ns/b of b4")
	})
}

func TestASlowHandlerShowsInErrAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _, events := watchPods(t)
		var delivered atomic.Int64
		subscribe(t, w, cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
			time.Sleep(time.Millisecond)
			delivered.Add(1)
		}})
		stop := testkit.Start(t.Context(), t, w.Run)
		for i := range 1100 {
			events.Add(pod(strconv.Itoa(i), "1"))
		}
		synctest.Wait()
		testkit.ErrorContains(t, w.Err(), "1024 events behind")
		testkit.Check(t, stop())
		if got := delivered.Load(); got != 1100 {
			t.Errorf("Run returned after %d events, want 1100", got)
		}
		if subscribe(t, w, new(journal)).HasSynced() {
			t.Error("a handler that came after the end has synced")
		}
	})
}

func TestAHandlerCanRemoveItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _, _ := watchPods(t, pod("a", "1"), pod("b", "2"))
		var j journal
		var own cache.ResourceEventHandlerRegistration
		own = subscribe(t, w, cache.ResourceEventHandlerFuncs{AddFunc: func(any) { j.add("%v", w.RemoveEventHandler(own)) }})
		testkit.Start(t.Context(), t, w.Run)
		j.expect(t, "<nil>")
	})
}

func TestAPartThatStopsWaitsForItsHandlersLastCallAndNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _, _ := watchPods(t, pod("a", "1"))
		slow := cache.ResourceEventHandlerFuncs{AddFunc: func(any) { time.Sleep(time.Minute) }}
		expectWait := func(when string, want time.Duration) {
			t.Helper()
			subscription, err := informer.Subscribe(t.Context(), w, slow)
			testkit.Check(t, err)
			synctest.Wait()
			start := time.Now()
			testkit.Check(t, subscription.Close())
			if got := time.Since(start); got != want {
				t.Errorf("%s: waited %v, want %v", when, got, want)
			}
		}
		expectWait("before Run", 0)
		stop := testkit.Start(t.Context(), t, w.Run)
		expectWait("during a call", time.Minute)
		testkit.Check(t, stop())
		expectWait("after Run", 0)
	})
}

func TestEveryHandlerEndsWithTheServersStateWheneverItWasAdded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		w, _, events := watchPods(t)
		stop := testkit.Start(t.Context(), t, w.Run)
		stored := map[string]bool{}
		var views []map[string]bool
		for step := range 2000 {
			if p := pod(strconv.Itoa(random.IntN(20))+"@", strconv.Itoa(step)); random.IntN(3) == 0 {
				events.Delete(p)
				delete(stored, p.Name)
			} else {
				events.Modify(p)
				stored[p.Name] = true
			}
			if random.IntN(50) == 0 {
				views = append(views, map[string]bool{})
				subscribe(t, w, mirror(t, views[len(views)-1]))
			}
		}
		testkit.Check(t, stop())
		for _, view := range views {
			if !maps.Equal(stored, view) {
				t.Fatalf("(-server +handler):\n%s", cmp.Diff(stored, view))
			}
		}
	})
}

// mirror keeps the names that exist, and fails the test on an event that cannot follow the last.
func mirror(t *testing.T, view map[string]bool) cache.ResourceEventHandler {
	t.Helper()
	see := func(obj any, existed bool) string {
		name, err := cache.ObjectToName(obj)
		if err != nil || view[name.Name] != existed {
			t.Errorf("an event for %s, which exists: %t (%v)", name, !existed, err)
		}
		return name.Name
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { view[see(obj, false)] = true },
		UpdateFunc: func(_, obj any) { see(obj, true) },
		DeleteFunc: func(obj any) { delete(view, see(obj, true)) },
	}
}

type healthHandler struct {
	cache.ResourceEventHandlerFuncs
	last error
}

func (h *healthHandler) OnHealth(err error) { h.last = err }

func TestAFailingWatchSaysWhyAndLogsItRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		var allowed atomic.Bool
		client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
			return !allowed.Load(), nil, apierrors.NewForbidden(corev1.Resource("nodes"), "", errors.New("no role"))
		})
		w, err := nodekit.WatchNode(client.CoreV1().Nodes(), "here", nodekit.WatchOptions{})
		testkit.Check(t, err)
		var logs testkit.Logs
		var handler healthHandler
		subscribe(t, w, &handler)
		testkit.Start(logs.Context(t.Context()), t, w.Run)
		synctest.Sleep(59 * time.Second)
		if err := w.Err(); !apierrors.IsForbidden(err) || w.HasSynced() || len(logs.Containing("Node here")) != 1 {
			t.Errorf("Err is %v and HasSynced %t, and the log has:\n%s", err, w.HasSynced(), &logs)
		}
		if !apierrors.IsForbidden(handler.last) {
			t.Errorf("a part has heard %v, want the refusal", handler.last)
		}
		allowed.Store(true)
		synctest.Sleep(30 * time.Second)
		testkit.Check(t, errors.Join(w.Err(), handler.last))
		if len(logs.Containing("again")) != 1 {
			t.Errorf("want the recovery in the log, which has:\n%s", &logs)
		}
	})
}

func TestWatchesNameTheBadArgument(t *testing.T) {
	client := fake.NewSimpleClientset().CoreV1()
	errOf := func(_ *nodekit.Watch, err error) error { return err }
	testkit.ErrorContains(t, errOf(nodekit.WatchNode(nil, "here", nodekit.WatchOptions{})), "nodes is nil")
	testkit.ErrorContains(t, errOf(nodekit.WatchPods(nil, "here", nodekit.WatchOptions{})), "pods is nil")
	testkit.ErrorContains(t, errOf(nodekit.WatchNode(client.Nodes(), "Not a name", nodekit.WatchOptions{})), `name is "Not a name"`)
	testkit.ErrorContains(t, errOf(nodekit.WatchPods(client.Pods(""), "", nodekit.WatchOptions{})), `node is ""`)
	w, _, _ := watchPods(t)
	_, err := w.AddEventHandlerWithOptions(nil, cache.HandlerOptions{})
	testkit.ErrorContains(t, err, "handler is nil")
	testkit.ErrorContains(t, w.RemoveEventHandler(nil), "not the registration")
}
