package workqueuectl_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

func TestDrainWaitsForTheInitialList(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := r.watchSelf(options{}, succeed)
		soon, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		testkit.ErrorContains(r.T, r.Drain(soon), "initial list")
		time.AfterFunc(time.Second, func() {
			informer.OnAdd(pod("a", "A", 1), true)
			close(informer.synced)
		})
		r.check(r.Drain(r.Context()))
		r.wantCalls("a")
	})
}

func TestDrainEndsWhenTheLastKeyIsForgotten(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.build(options{}, succeed)
		r.Add(a)
		time.AfterFunc(time.Second, func() { r.Forget(a) })
		r.check(r.Drain(r.Context()))
	})
}

func TestADelayThatEndsAfterRunHasReturnedIsNotLeftOver(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{}, succeed)
		r.AddAfter(a, time.Minute)
		r.stop()
		r.step(time.Hour)
		r.check(r.Drain(r.Context()))
	})
}

func TestAnEventBehindOneThatEndsInTheGraceIsLeftOver(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, results := newInformer(), make(chan error)
		var err error
		r.Controller, err = workqueuectl.ForObjects("test", informer, workqueuectl.Handler[*corev1.Pod]{
			Created: func(context.Context, *corev1.Pod) error { return nil },
			Deleted: func(context.Context, *corev1.Pod) error { return <-results },
		}, options{ShutdownGrace: time.Minute})
		r.check(err)
		r.start()
		informer.OnUpdate(pod("a", "A", 1), pod("a", "B", 2))
		informer.list()
		r.cancel()
		synctest.Wait()
		results <- nil
		r.stop()
		testkit.ErrorContains(r.T, r.Drain(r.Context()), "1 queued")
	})
}
