package workqueuectl_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

var _ workqueuectl.Informer = cache.SharedInformer(nil)

func ownedBy(p *corev1.Pod, apiVersion, kind, name string) *corev1.Pod {
	p.OwnerReferences = append(p.OwnerReferences, metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: name, Controller: new(true)})
	return p
}

func TestTenEventsASecondCauseOnlyTheAttemptsOfTheSchedule(t *testing.T) {
	onEveryClock(t, func(r *rig) {
		informer := r.watchSelf(options{Retry: exact}, fail)
		informer.list(pod("a", "1", 0))
		streamForAMinute := func() {
			for version := range 600 {
				informer.OnUpdate(pod("a", "1", version), pod("a", "1", version+1))
				r.Add(a)
				r.AddAfter(a, time.Millisecond)
				r.step(100 * time.Millisecond)
			}
		}
		streamForAMinute()
		r.wantCalls("a", "a", "a", "a", "a", "a") // at 0, 1, 2 (early, as the stream begins), 6, 14 and 30 s
		for range 3 {
			streamForAMinute()
			r.wantCalls("a")
		}
	})
}

func TestJustAfterAFailureOnlyANewUIDOrADeletionOfItsOwnObjectRunsAKey(t *testing.T) {
	old := ownedBy(pod("a", "1", 1), "v1", "Pod", "a")
	changed := func(change func(*corev1.Pod)) func(cache.ResourceEventHandler) {
		return func(h cache.ResourceEventHandler) {
			cur := old.DeepCopy()
			cur.ResourceVersion = "2"
			change(cur)
			h.OnUpdate(old, cur)
		}
	}
	for name, test := range map[string]struct {
		event    func(cache.ResourceEventHandler)
		runs     bool
		failures int
	}{
		"resync":          {func(h cache.ResourceEventHandler) { h.OnUpdate(old, old) }, false, 1},
		"status":          {changed(func(p *corev1.Pod) { p.Status.Reason = "new" }), false, 1},
		"generation":      {changed(func(p *corev1.Pod) { p.Generation++ }), false, 1},
		"finalizing":      {changed(func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }), true, 2},
		"UID in a relist": {changed(func(p *corev1.Pod) { p.UID = "2" }), true, 1},
		"creation":        {func(h cache.ResourceEventHandler) { h.OnAdd(old, false) }, true, 1},
		"deletion":        {func(h cache.ResourceEventHandler) { h.OnDelete(old) }, true, 1},
		"tombstone":       {func(h cache.ResourceEventHandler) { h.OnDelete(cache.DeletedFinalStateUnknown{Obj: old}) }, true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				self, owned := newInformer(), newInformer()
				r.build(options{}, fail)
				r.check(workqueuectl.WatchSelf(r.Controller, self))
				r.check(workqueuectl.WatchOwned(r.Controller, owned, workqueuectl.Owner{Kind: "Pod"}))
				r.start()
				self.list(old)
				owned.list()
				r.wantCalls("a")

				test.event(owned)
				r.wantCalls()
				test.event(self)
				if runs, failures := len(r.takeCalls()) > 0, r.Status(a).Failures; runs != test.runs || failures != test.failures {
					t.Errorf("runs is %v with %d failures, want %v with %d", runs, failures, test.runs, test.failures)
				}
			})
		})
	}
}

func TestChangesGoAheadOfTheInitialListAndResyncsAndPromoteTheirKey(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := r.watchSelf(options{}, succeed)
		informer.OnAdd(pod("listed", "1", 1), true)
		informer.OnAdd(pod("promoted", "2", 1), true)
		informer.OnUpdate(pod("resynced", "3", 1), pod("resynced", "3", 1))
		informer.OnAdd(pod("new", "4", 1), false)
		informer.OnUpdate(pod("new", "4", 1), pod("new", "4", 1)) // does not demote it
		informer.OnUpdate(pod("promoted", "2", 1), pod("promoted", "2", 2))
		informer.list()
		r.wantCalls("new", "promoted", "listed", "resynced")
	})
}

func TestTheSlowLaneGetsOneRunInEightHoweverBusyTheFastOne(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := r.watchSelf(options{}, func(_ context.Context, k key) (result, error) {
			if k == a && !r.HasSynced() {
				r.Add(a)
			}
			return result{}, nil
		})
		r.Add(a)
		informer.list(pod("x", "1", 1), pod("y", "2", 1))
		r.wantCalls(strings.Split("aaaaaaaxaaaaaaaya", "")...)
	})
}

func TestRetriesOfTheInitialListStayBehindChanges(t *testing.T) {
	inBubble(t, func(r *rig) {
		g := make(gate)
		r.watchSelf(options{Retry: exact}, g.handle).list(pod("listed", "1", 1))
		g <- errBoom
		r.Add(a)
		r.step(time.Second)
		r.Add(b)
		close(g)
		r.wantCalls("listed", "a", "b", "listed")
	})
}

func TestFiltersJudgeUpdatesOnlyAndMustAllAgree(t *testing.T) {
	inBubble(t, func(r *rig) {
		notB := func(_, cur metav1.Object) bool { return cur.GetName() != "b" }
		informer := r.watchSelf(options{}, succeed, workqueuectl.GenerationChanged, notB)
		informer.list(pod("b", "1", 1))
		r.wantCalls("b")

		informer.OnUpdate(pod("a", "1", 1), pod("a", "1", 1))
		informer.OnUpdate(pod("a", "1", 1), pod("a", "1", 2))
		informer.OnUpdate(pod("b", "1", 1), withGeneration(pod("b", "1", 2), 1))
		r.wantCalls()
		informer.OnUpdate(pod("a", "1", 2), withGeneration(pod("a", "1", 3), 1))
		r.wantCalls("a")
		informer.OnUpdate(pod("b", "1", 2), pod("b", "2", 3))
		if !slices.Contains(r.takeCalls(), "b") {
			t.Error("a filter hid a new UID")
		}
	})
}

func TestWatchOwnedFollowsTheControllerOfThatGroupAndKind(t *testing.T) {
	for clusterScoped, prefix := range map[bool]string{false: "shop/", true: ""} {
		inBubble(t, func(r *rig) {
			child := func(apiVersion, kind, name string) *corev1.Pod {
				p := ownedBy(pod("child", "1", len(name)), apiVersion, kind, name)
				p.Namespace = "shop"
				return p
			}
			bystander := child("apps/v1", "ReplicaSet", "not-the-controller")
			bystander.OwnerReferences[0].Controller = nil
			informer := newInformer()
			r.build(options{}, succeed)
			r.check(workqueuectl.WatchOwned(r.Controller, informer, workqueuectl.Owner{Group: "apps", Kind: "ReplicaSet", ClusterScoped: clusterScoped}))
			r.start()

			informer.list(child("apps/v1beta2", "ReplicaSet", "web"), pod("orphan", "2", 1), bystander,
				child("other.io/v1", "ReplicaSet", "other-group"), child("apps/v1", "DaemonSet", "other-kind"))
			r.wantCalls(prefix + "web")
			informer.OnUpdate(child("apps/v1", "ReplicaSet", "web"), child("apps/v1", "ReplicaSet", "adopter"))
			r.wantCalls(prefix+"web", prefix+"adopter")
		})
	}
}

func TestWatchMappedAddsTheKeysOfOldAndNewOnceEach(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := newInformer()
		r.build(options{}, succeed)
		r.check(workqueuectl.WatchMapped(r.Controller, informer, func(p *corev1.Pod) []key {
			return []key{named("all"), named(fmt.Sprint("v", p.ResourceVersion))}
		}))
		r.start()
		informer.list()
		informer.OnUpdate(pod("a", "1", 1), pod("a", "1", 2))
		r.wantCalls("all", "v1", "v2")
		informer.OnDelete(cache.DeletedFinalStateUnknown{Key: "a"})
		r.wantCalls()
		informer.OnDelete(cache.DeletedFinalStateUnknown{Key: "a", Obj: pod("a", "1", 3)})
		r.wantCalls("all", "v3")
	})
}

func TestAPanicInAKeyFunctionStopsTheControllerAndNotTheProcess(t *testing.T) {
	inBubble(t, func(r *rig) {
		informer := newInformer()
		r.build(options{}, succeed)
		r.check(workqueuectl.WatchMapped(r.Controller, informer, func(*corev1.Pod) []key { panic("no keys") }))
		r.start()
		informer.list(pod("a", "1", 1))
		testkit.ErrorContains(t, <-r.exited, `key function, on "a": panic: no keys`)
		r.wantLog("watch_test.go")
	})
}

func TestTheWatchFunctionsNameTheBadArgument(t *testing.T) {
	c, err := workqueuectl.New("test", func(context.Context, types.NamespacedName) (result, error) {
		return result{}, nil
	}, workqueuectl.Options[types.NamespacedName]{})
	if err != nil {
		t.Fatal(err)
	}
	informer := newInformer()
	testkit.ErrorContains(t, workqueuectl.WatchSelf[key](nil, informer), "controller is nil")
	testkit.ErrorContains(t, workqueuectl.WatchSelf(c, nil), "informer is nil")
	testkit.ErrorContains(t, workqueuectl.WatchSelf(c, informer, nil), "filter is nil")
	testkit.ErrorContains(t, workqueuectl.WatchOwned(c, informer, workqueuectl.Owner{}), "Owner.Kind")
	testkit.ErrorContains(t, workqueuectl.WatchOwned(c, informer, workqueuectl.Owner{Group: "apps/v1", Kind: "ReplicaSet"}), "Owner.Group")
	testkit.ErrorContains(t, workqueuectl.WatchOwned(c, informer, workqueuectl.Owner{Group: "v1", Kind: "Pod"}), "Owner.Group")
	testkit.ErrorContains(t, workqueuectl.WatchMapped[types.NamespacedName, *corev1.Pod](c, informer, nil), "keys is nil")
}
