package workqueuectl_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/workqueuectl"
)

// slowRetry leaves room for events between two attempts.
var slowRetry = backoff.Policy{Initial: time.Minute, Jitter: backoff.NoJitter}

func (s *stubInformer) change() { s.OnUpdate(pod("a", "A", 1), pod("a", "A", 2)) }

func (s *stubInformer) changeSpec() {
	s.OnUpdate(pod("a", "A", 1), withGeneration(pod("a", "A", 2), 2))
}

// selfWriters start a controller whose handler writes to its object and then
// returns err. The informer delivers each write after lag.
func selfWriters(r *rig, lag time.Duration, write func(*stubInformer), opts options, err error) map[string]func() *stubInformer {
	informer := newInformer()
	handle := func(context.Context, key) (result, error) {
		if lag == 0 {
			write(informer)
		} else {
			time.AfterFunc(lag, func() { write(informer) })
		}
		return result{}, err
	}
	return map[string]func() *stubInformer{
		"WatchSelf": func() *stubInformer {
			informer = r.watchSelf(opts, handle)
			return informer
		},
		"ForObjects": func() *stubInformer {
			forObjects[*corev1.Pod](r, informer, opts, handle)
			return informer
		},
	}
}

func TestAFailingHandlersOwnWritesDoNotWakeIt(t *testing.T) {
	for name, test := range map[string]struct {
		write func(*stubInformer)
		opts  options
		err   error
	}{
		"annotation":              {(*stubInformer).change, options{}, errBoom},
		"generation":              {(*stubInformer).changeSpec, options{}, errBoom},
		"annotation, Permanent":   {(*stubInformer).change, options{}, backoff.Permanent(errBoom)},
		"generation, Permanent":   {(*stubInformer).changeSpec, options{}, backoff.Permanent(errBoom)},
		"annotation, one try":     {(*stubInformer).change, options{MaxAttempts: 1}, errBoom},
		"generation, three tries": {(*stubInformer).changeSpec, options{MaxAttempts: 3}, errBoom},
	} {
		for _, lag := range []time.Duration{0, 5 * time.Millisecond, time.Second - 1} {
			for _, wiring := range []string{"WatchSelf", "ForObjects"} {
				t.Run(fmt.Sprint(name, "/", lag, "/", wiring), func(t *testing.T) {
					inBubble(t, func(r *rig) {
						selfWriters(r, lag, test.write, test.opts, test.err)[wiring]().list(pod("a", "A", 1))
						r.step(4 * time.Second)
						if writes := len(r.takeCalls()); writes < 3 || writes > 6 {
							t.Errorf("%d writes in 4 s", writes)
						}
						r.step(10 * time.Minute)
						if writes := len(r.takeCalls()); writes < 10 || writes > 18 {
							t.Errorf("%d writes in the next ten minutes", writes)
						}
					})
				})
			}
		}
	}
}

func TestALoneChangeRunsAFailingKeyAtOnce(t *testing.T) {
	for name, change := range map[string]func(r *rig, self, mapped *stubInformer){
		"its own object":  func(_ *rig, self, _ *stubInformer) { self.change() },
		"a mapped object": func(_ *rig, _, mapped *stubInformer) { mapped.change() },
		"a new object":    func(_ *rig, _, mapped *stubInformer) { mapped.OnAdd(pod("secret", "S", 1), false) },
		"Add":             func(r *rig, _, _ *stubInformer) { r.Add(a) },
		"AddAfter of 0":   func(r *rig, _, _ *stubInformer) { r.AddAfter(a, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryClock(t, func(r *rig) {
				self, mapped := newInformer(), newInformer()
				r.build(options{Retry: slowRetry}, func(context.Context, key) (result, error) {
					self.change() // its own writes do not make a change less lone
					return result{}, errBoom
				})
				r.check(workqueuectl.WatchSelf(r.Controller, self))
				r.check(workqueuectl.WatchMapped(r.Controller, mapped, func(*corev1.Pod) []key { return []key{a} }))
				r.start()
				mapped.list()
				self.list(pod("a", "A", 1))
				r.wantCalls("a")

				r.step(time.Second - 1)
				change(r, self, mapped) // it may be the handler's own
				r.wantCalls()
				r.step(1)
				change(r, self, mapped)
				r.wantCalls("a")

				r.step(time.Minute - 1)
				change(r, self, mapped) // within Retry.Max of the last
				r.wantCallsAfter(1, "a")
				r.step(time.Minute - 1)
				change(r, self, mapped)
				r.wantCalls("a")
			})
		})
	}
}

func TestResyncsAndDelayedAddsNeverRunAFailingKeyEarlyNorHideALoneChange(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		informer := r.watchSelf(options{Retry: slowRetry}, fail)
		informer.list(pod("a", "A", 1))
		r.wantCalls("a")
		r.AddAfter(a, 10*time.Second)
		r.step(20 * time.Second)
		informer.OnUpdate(pod("a", "A", 1), pod("a", "A", 1))
		r.wantCalls()
		informer.change()
		r.wantCalls("a")
	})
}

func TestEachNewGenerationRunsAFailingKeyEarly(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		informer := r.watchSelf(options{Retry: slowRetry}, fail)
		informer.list(pod("a", "A", 1))
		for range 3 {
			r.wantCalls("a")
			r.step(time.Second)
			informer.changeSpec()
		}
	})
}

func TestALoneChangeWaitsForWhatTheErrorAskedFor(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{Retry: slowRetry}, func(context.Context, key) (result, error) {
			return result{}, backoff.RetryAfter(errBoom, 30*time.Second)
		})
		r.Add(a)
		r.wantCalls("a")
		r.step(10 * time.Second)
		r.Add(a)
		r.wantCallsAfter(20*time.Second, "a")
	})
}

func TestALongFailingRunDoesNotMakeAStreamLookLikeLoneChanges(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.launch(options{Retry: slowRetry, Timeout: 2 * time.Minute}, untilCancelled)
		for range 30 * 60 * 2 {
			r.Add(a)
			r.step(500 * time.Millisecond)
		}
		if runs := len(r.takeCalls()); runs != 1+10 { // the stream's first change, and then every three minutes
			t.Errorf("%d runs in half an hour", runs)
		}
	})
}

func TestAnEventJustAfterADropIsDelayedAndALaterOneIsNot(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		r.launch(options{Retry: slowRetry}, func(context.Context, key) (result, error) { return result{}, backoff.Permanent(errBoom) })
		r.Add(a)
		r.wantCalls("a")
		r.check(r.Drain(r.Context()))
		r.step(time.Second - 1)
		r.Add(a)
		r.wantStatus(a, workqueuectl.Status{State: workqueuectl.Waiting, NextAttempt: r.clock.Now().Add(59*time.Second + 1)})
		r.wantCallsAfter(59*time.Second+1, "a")
		r.AddNow(a)
		r.wantCalls("a")
		r.step(time.Second)
		r.Add(a)
		r.wantCalls("a")
		r.wantNoMoreCalls()
	})
}

func TestAJoinedErrorDropsAKeyOnlyIfEveryPartIsPermanent(t *testing.T) {
	inBubble(t, func(r *rig) {
		g, permanent := make(gate), backoff.Permanent(errors.New("invalid"))
		r.launch(options{Retry: exact, OnDrop: func(key, error) { r.note("dropped") }}, g.handle)
		r.Add(a)
		g <- fmt.Errorf("syncing: %w", errors.Join(permanent, errBoom))
		r.wantCalls("a")
		r.wantCallsAfter(time.Second, "a")
		g <- errors.Join(permanent, permanent)
		r.wantCalls("dropped")
		r.wantNoMoreCalls()
	})
}
