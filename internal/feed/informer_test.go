package feed

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/informer"
	"github.com/nodekit/nodekit/internal/testkit"
)

func podOn(node, name, version string) *corev1.Pod {
	p := pod(name, version)
	p.Spec.NodeName = node
	return p
}

func runInformer(t *testing.T, i cache.SharedIndexInformer) (stop func() error) {
	t.Helper()
	return testkit.Start(t.Context(), t, func(ctx context.Context) error {
		i.RunWithContext(ctx)
		return nil
	})
}

func TestAnInformerOfTheWholeClusterFeedsOnlyTheSelection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(podOn("here", "a", "1"), podOn("there", "b", "2"))
		pods := coreinformers.NewPodInformer(client, "", 0, nil)
		source := Pods("here", clock.Real{})
		source.Informer = pods
		var j journal
		f := j.follow(t, source)
		j.expect(t)
		testkit.ErrorContains(t, f.Err(), "pods on node here", "not synced")

		stop := runInformer(t, pods)
		j.expect(t, "update a >1 initial=true", "listed", well)
		testkit.Check(t, f.Err())
		_, err := client.CoreV1().Pods("ns").Update(t.Context(), podOn("here", "a", "3"), metav1.UpdateOptions{})
		testkit.Check(t, err)
		for _, name := range []string{"b", "a"} {
			testkit.Check(t, client.CoreV1().Pods("ns").Delete(t.Context(), name, metav1.DeleteOptions{}))
		}
		j.expect(t, "update a 1>3 initial=false", "delete 3 final=true")

		testkit.Check(t, stop())
		if err := f.Err(); !errors.Is(err, informer.ErrStopped) || !f.HasSynced() {
			t.Errorf("Err is %v and HasSynced %t once the informer has stopped", err, f.HasSynced())
		}
	})
}

func TestAnInformerOfTheWrongTypeOrOneThatHasStoppedEndsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := coreinformers.NewNodeInformer(fake.NewSimpleClientset(&corev1.Node{Name: "here"}), 0, nil)
		stop := runInformer(t, nodes)
		source := Pods("here", clock.Real{})
		source.Informer = nodes
		f := New(source, Handler[*corev1.Pod, int]{})
		testkit.ErrorContains(t, f.Run(t.Context()), "got a *v1.Node, want a *v1.Pod")
		if f.HasSynced() {
			t.Error("synced on the wrong type")
		}
		testkit.Check(t, stop())
		testkit.ErrorContains(t, New(source, Handler[*corev1.Pod, int]{}).Run(t.Context()), "adding an event handler")
	})
}

// A lingeringInformer keeps the handler that it is told to remove.
type lingeringInformer struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandler
}

func (i *lingeringInformer) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, opts cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	i.handler = handler
	return i.SharedIndexInformer.AddEventHandlerWithOptions(handler, opts)
}

func TestACallThatAnInformerMakesAfterRunIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods := &lingeringInformer{SharedIndexInformer: coreinformers.NewPodInformer(fake.NewSimpleClientset(), "", 0, nil)}
		runInformer(t, pods)
		updates := 0
		f := New(Source[*corev1.Pod]{Informer: pods}, Handler[*corev1.Pod, int]{Update: func(int, *corev1.Pod, bool) int {
			updates++
			return 0
		}})
		stop := testkit.Start(t.Context(), t, f.Run)
		synctest.Wait()
		pods.handler.OnAdd(pod("early", "1"), false)
		testkit.Check(t, stop())
		pods.handler.OnAdd(pod("late", "2"), false)
		if updates != 1 {
			t.Errorf("%d updates, want only the one during Run", updates)
		}
	})
}

func TestATombstoneIsADeletionWithNoFinalState(t *testing.T) {
	var finals []*corev1.Pod
	s := subscriber[*corev1.Pod, int]{store: newStore(&Source[*corev1.Pod]{}, Handler[*corev1.Pod, int]{
		Update: func(int, *corev1.Pod, bool) int { return 0 },
		Delete: func(_ int, final *corev1.Pod) { finals = append(finals, final) },
	})}
	s.OnAdd(pod("a", "1"), false)
	s.OnDelete(cache.DeletedFinalStateUnknown{Key: "ns/a"})
	if len(finals) != 1 || finals[0] != nil {
		t.Errorf("got %v, want one nil", finals)
	}
}

func TestASharedWatchIsNotWellForTheHandlerBeforeItsListIsDelivered(t *testing.T) {
	var heard []error
	s := subscriber[*corev1.Pod, int]{
		store:  newStore(&Source[*corev1.Pod]{}, Handler[*corev1.Pod, int]{}),
		report: func(err error) { heard = append(heard, err) },
	}
	s.OnHealth(nil)
	s.OnHealth(ErrBlind)
	s.endList()
	s.OnHealth(nil)
	if want := []error{ErrBlind, ErrBlind, nil}; !slices.Equal(heard, want) {
		t.Errorf("heard %v, want %v", heard, want)
	}
}
