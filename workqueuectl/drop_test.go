package workqueuectl_test

import (
	"context"
	"io/fs"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

func TestAKeyThatWasForgottenDuringItsRunIsNotDropped(t *testing.T) {
	inBubble(t, func(r *rig) {
		results := make(gate)
		r.launch(options{OnDrop: func(key, error) { r.note("OnDrop") }}, results.handle)
		r.Add(a)
		r.wantCalls("a")
		r.Forget(a)
		results <- backoff.Permanent(errBoom)
		r.wantNoMoreCalls()
	})
}

func TestAnErrorWhoseMethodsPanicIsAFailure(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{Retry: exact}, func(context.Context, key) (result, error) { return result{}, (*fs.PathError)(nil) })
		r.Add(a)
		r.wantCalls("a")
		r.wantCallsAfter(time.Second, "a")
	})
}

func TestADeletionGetsAllItsAttemptsWhateverRunItJoins(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer, deletions := newInformer(), make(chan struct{}, 10)
		c, err := workqueuectl.ForObjects("test", informer, workqueuectl.Handler[*corev1.Pod]{
			Created: func(context.Context, *corev1.Pod) error { return errBoom },
			Deleted: func(context.Context, *corev1.Pod) error {
				deletions <- struct{}{}
				return errBoom
			},
		}, options{Retry: exact, MaxAttempts: 2})
		r.check(err)
		testkit.Start(quiet(r.Context()), r, c.Run)
		synctest.Wait()
		informer.list()
		for range 2000 {
			informer.OnAdd(pod("a", "A", 1), false)
			time.Sleep(time.Second) // just as the last Created is due
			informer.OnDelete(pod("a", "A", 1))
			r.check(c.Drain(r.Context()))
			if len(deletions) < 2 {
				r.Fatalf("Deleted got %d attempts", len(deletions))
			}
			for len(deletions) > 0 {
				<-deletions
			}
		}
	})
}
