package oom_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	utilstesting "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

// start runs an observer until the test ends. The bubble then proves that its
// goroutines have ended.
func start(t *testing.T, client *fake.Clientset, opts oom.Options, scope oom.Scope) *oom.Observer {
	t.Helper()
	observer := newObserver(t, opts)
	testkit.Start(t.Context(), t, func(ctx context.Context) error { return observer.Run(ctx, client.CoreV1(), scope) })
	synctest.Wait()
	return observer
}

func create(t *testing.T, client *fake.Clientset, objects ...runtime.Object) {
	t.Helper()
	for _, obj := range objects {
		testkit.Check(t, client.Tracker().Add(obj))
		synctest.Wait()
	}
}

// podWatches has the test play the server's side of each watch of pods.
func podWatches(client *fake.Clientset) <-chan *watch.RaceFreeFakeWatcher {
	opened := make(chan *watch.RaceFreeFakeWatcher, 10)
	client.PrependWatchReactor("pods", func(clienttesting.Action) (bool, watch.Interface, error) {
		watcher := watch.NewRaceFreeFake()
		opened <- watcher
		return true, watcher, nil
	})
	return opened
}

// failRequests answers with the error that fault returns, unless that is nil.
func failRequests(client *fake.Clientset, verb, resource string, fault func() error) {
	if verb == "watch" {
		client.PrependWatchReactor(resource, func(clienttesting.Action) (bool, watch.Interface, error) {
			err := fault()
			return err != nil, nil, err
		})
		return
	}
	client.PrependReactor(verb, resource, func(clienttesting.Action) (bool, runtime.Object, error) {
		err := fault()
		return err != nil, nil, err
	})
}

func forbidden() error {
	return apierrors.NewForbidden(corev1.Resource("things"), "", errors.New("RBAC says no"))
}

func TestRunAsksOnlyForWhatItNeeds(t *testing.T) {
	for scope, want := range map[oom.Scope][]string{
		{}:               {"events in  where reason=Evicted and ", "events in  where reason=FailedCreatePodSandBox and ", "pods in  where  and "},
		{Node: "node-a"}: {"pods in  where spec.nodeName=node-a and "},
		{Namespace: "shop", LabelSelector: "tier=db"}: {
			"events in shop where reason=Evicted and ", "events in shop where reason=FailedCreatePodSandBox and ", "pods in shop where  and tier=db",
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var logs testkit.Logs
			client := fake.NewSimpleClientset()
			equal(t, start(t, client, oom.Options{Logger: logs.Logger()}, scope).HasSynced(), true)
			got := map[string][]string{}
			for _, action := range client.Actions() {
				var opts metav1.ListOptions
				if request, ok := action.(interface{ GetListOptions() metav1.ListOptions }); ok {
					opts = request.GetListOptions()
				}
				got[action.GetVerb()] = append(got[action.GetVerb()],
					fmt.Sprintf("%s in %s where %s and %s", action.GetResource().Resource, action.GetNamespace(), opts.FieldSelector, opts.LabelSelector))
				slices.Sort(got[action.GetVerb()])
			}
			equal(t, got, map[string][]string{"list": want, "watch": want})
			equal(t, logs.Containing(""), nil)
		})
	}
}

func TestRunReportsOnlyPodsInScope(t *testing.T) {
	for _, scope := range []oom.Scope{{Namespace: "shop"}, {Node: "node-a"}, {LabelSelector: "tier=db"}} {
		synctest.Test(t, func(t *testing.T) {
			in, out := newPod("in"), oomcase.Pod("elsewhere", "out")
			in.Labels, out.Spec.NodeName = map[string]string{"tier": "db"}, "node-b"
			client := fake.NewSimpleClientset()
			observer := start(t, client, oom.Options{}, scope)
			create(t, client, oomcase.Killed(out, noon), oomcase.Event(out, noon), oomcase.Killed(in, noon), oomcase.Event(in, noon))
			if scope.Node != "" {
				applyStep(t, client, oomcase.Step{Pod: oomcase.Evicted(in, noon)})
			}
			equal(t, podsOf(drain(observer)), []string{"in", "in"})
		})
	}
}

func TestRunReadsHistoryOnlyOnceItKnowsThePods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := newPod("a")
		pod.Labels = map[string]string{"tier": "db"}
		client := fake.NewSimpleClientset(pod, oomcase.Event(pod, noon))
		var lists atomic.Int32
		failRequests(client, "list", "pods", func() error {
			if lists.Add(1) == 1 {
				return errors.New("not yet")
			}
			return nil
		})
		var logs testkit.Logs
		observer := start(t, client, oom.Options{Since: noon, Logger: logs.Logger()}, oom.Scope{LabelSelector: "tier=db"})
		equal(t, observer.HasSynced(), false)
		time.Sleep(time.Second)
		equal(t, observer.HasSynced(), true)
		equal(t, only(t, drain(observer)).OwnerName, "web")
	})
}

func TestRunKnowsThePreviousVersionOfADeletedPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(newPod("a"))
		watches := podWatches(client)
		observer := start(t, client, oom.Options{}, oom.Scope{})
		final := oomcase.Killed(newPod("a"), noon)
		final.Spec.Containers[0].Resources = *oomcase.Memory("1Gi", "1Gi")
		(<-watches).Delete(final)
		synctest.Wait()
		equal(t, only(t, drain(observer)).LimitBytes, 128*mebibyte)
	})
}

func TestRunFollowsAPodsOwnerWithOrWithoutAUID(t *testing.T) {
	for uid, wantID := range map[types.UID]string{"uid-a": "uid-a/app/evicted", "": "shop/a/app/evicted"} {
		synctest.Test(t, func(t *testing.T) {
			orphan, adopted := newPod("a"), newPod("a")
			orphan.UID, adopted.UID, orphan.OwnerReferences = uid, uid, nil
			client := fake.NewSimpleClientset(orphan)
			observer := start(t, client, oom.Options{}, oom.Scope{})
			applyStep(t, client, oomcase.Step{Pod: adopted})
			create(t, client, oomcase.Event(adopted, noon))
			record := only(t, drain(observer))
			equal(t, [2]string{record.ID, record.OwnerName}, [2]string{wantID, "web"})
		})
	}
}

func TestAnEventIsOutOfScopeOnceItsPodIsForgotten(t *testing.T) {
	for gone, want := range map[time.Duration]int{time.Minute: 1, 5 * time.Minute: 0} {
		synctest.Test(t, func(t *testing.T) {
			pod := newPod("a")
			pod.Labels = map[string]string{"tier": "db"}
			client := fake.NewSimpleClientset(pod)
			observer := start(t, client, oom.Options{}, oom.Scope{LabelSelector: "tier=db"})
			applyStep(t, client, oomcase.Step{Pod: newPod("a")})
			synctest.Sleep(gone)
			create(t, client, oomcase.Event(pod, time.Now()))
			equal(t, len(drain(observer)), want)
		})
	}
}

func TestANewListRevealsWhatWasMissedAndForgetsWhatIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(oomcase.Killed(newPod("history"), noon), newPod("killed"), newPod("gone"))
		watches := podWatches(client)
		observer := start(t, client, oom.Options{}, oom.Scope{})
		applyStep(t, client, oomcase.Step{Pod: oomcase.Killed(newPod("killed"), noon)})
		applyStep(t, client, oomcase.Step{Op: "delete", Pod: newPod("gone")})
		create(t, client, oomcase.Killed(newPod("new"), noon))

		(<-watches).Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		watcher := <-watches
		equal(t, slices.Sorted(slices.Values(podsOf(drain(observer)))), []string{"killed", "new"})

		time.Sleep(time.Hour)
		watcher.Add(newPod("healthy"))
		synctest.Wait()
		equal(t, observer.Remembered(), 4+3) // pods and kills
	})
}

func TestRunNamesAMissingPermission(t *testing.T) {
	for _, verb := range []string{"list", "watch"} {
		for _, resource := range []string{"pods", "events"} {
			synctest.Test(t, func(t *testing.T) {
				client := fake.NewSimpleClientset(oomcase.Event(newPod("a"), noon))
				failRequests(client, verb, resource, forbidden)
				observer := newObserver(t, oom.Options{})
				err := observer.Run(t.Context(), client.CoreV1(), oom.Scope{Namespace: "shop"})
				testkit.ErrorContains(t, err, "oom: no permission to list and watch "+resource+" in namespace shop")
				equal(t, apierrors.IsForbidden(err), true)
				equal(t, observer.HasSynced(), false)
			})
		}
	}
}

func TestALaterDenialIsLoggedAndRetriedOnEveryKindOfClock(t *testing.T) {
	ours, theirs := clocktest.NewFake(noon), utilstesting.NewFakeClock(noon)
	for c, step := range map[clock.Clock]func(time.Duration){clock.Real{}: time.Sleep, ours: ours.Step, theirs: theirs.Step} {
		synctest.Test(t, func(t *testing.T) {
			client := fake.NewSimpleClientset()
			watches := podWatches(client)
			var opens atomic.Int32
			failRequests(client, "watch", "pods", func() error {
				if opens.Add(1) == 2 {
					return forbidden()
				}
				return nil
			})
			var logs testkit.Logs
			ctx, cancel := context.WithCancel(logs.Context(t.Context()))
			observer, result := newObserver(t, oom.Options{Clock: c}), make(chan error)
			go func() { result <- observer.Run(ctx, client.CoreV1(), oom.Scope{}) }()

			(<-watches).Stop()
			synctest.Wait()
			if got := logs.Containing(""); len(got) != 1 || !strings.Contains(got[0], "no permission to list and watch pods in all namespaces") {
				t.Errorf("logged %q", got)
			}
			step(time.Second)
			(<-watches).Add(oomcase.Killed(newPod("a"), noon))
			synctest.Wait()
			only(t, drain(observer))
			cancel()
			testkit.Check(t, <-result)
		})
	}
}

func TestRunRefusesBadArgumentsAndEndsRecords(t *testing.T) {
	client := fake.NewSimpleClientset().CoreV1()
	for field, scope := range map[string]oom.Scope{
		"Scope.Namespace": {Namespace: "a/b"}, "Scope.Node": {Node: hostile}, "Scope.LabelSelector": {LabelSelector: "a in ("},
	} {
		observer := newObserver(t, oom.Options{})
		testkit.ErrorContains(t, observer.Run(t.Context(), client, scope), field)
		equal(t, slices.Collect(observer.Records(t.Context())), nil)
		testkit.ErrorContains(t, observer.Err(), "stopped")
		testkit.ErrorContains(t, observer.Run(t.Context(), client, oom.Scope{}), "twice")
	}
	testkit.ErrorContains(t, newObserver(t, oom.Options{}).Run(t.Context(), nil, oom.Scope{}), "client is nil")
}

func TestWhenRunEndsRecordsYieldsWhatIsPendingAndRunOwnsUpToDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs testkit.Logs
		client := fake.NewSimpleClientset()
		observer := newObserver(t, oom.Options{MaxPending: 2, Logger: logs.Logger()})
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			testkit.ErrorContains(t, observer.Run(ctx, client.CoreV1(), oom.Scope{}), "dropped 1 of its records")
		})
		synctest.Wait()
		create(t, client, oomcase.Killed(newPod("a"), noon), oomcase.Killed(newPod("b"), noon), oomcase.Killed(newPod("c"), noon))
		time.AfterFunc(time.Second, cancel)
		equal(t, podsOf(slices.Collect(observer.Records(t.Context()))), []string{"a", "b"})
		running.Wait()
	})
}

func TestRunAllocatesNothingForAnUpdateWithNoKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := newPod("a")
		client := fake.NewSimpleClientset(pod)
		watches := podWatches(client)
		start(t, client, oom.Options{}, oom.Scope{Node: "node-a"})
		watcher := <-watches
		equal(t, testing.AllocsPerRun(100, func() {
			watcher.Modify(pod)
			synctest.Wait()
		}), 0)
	})
}

func TestAKillWhileTheFirstListStartsOverIsNotHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(oomcase.Killed(newPod("a"), noon), oomcase.Killed(newPod("history"), noon))
		var lists atomic.Int32
		client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			switch lists.Add(1) {
			case 1:
				return true, &corev1.PodList{Continue: "more", Items: []corev1.Pod{*newPod("a")}}, nil
			case 2:
				return true, nil, apierrors.NewResourceExpired("too old")
			}
			return false, nil, nil
		})
		equal(t, podsOf(drain(start(t, client, oom.Options{}, oom.Scope{}))), []string{"a"})
	})
}

var errAway = errors.New("the server is away")

func failWhile(away *atomic.Bool) func() error {
	return func() error {
		if away.Load() {
			return errAway
		}
		return nil
	}
}

func TestErrSaysWhyRunCannotSeeAndTheLogRepeatsItOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		watches := podWatches(client)
		var away atomic.Bool
		failRequests(client, "watch", "pods", failWhile(&away))
		var logs testkit.Logs
		observer := newObserver(t, oom.Options{})
		testkit.ErrorContains(t, observer.Err(), "not started")
		stop := testkit.Start(logs.Context(t.Context()), t, func(ctx context.Context) error { return observer.Run(ctx, client.CoreV1(), oom.Scope{}) })
		synctest.Sleep(time.Second)
		testkit.Check(t, observer.Err())

		away.Store(true)
		(<-watches).Stop()
		synctest.Sleep(59 * time.Second)
		testkit.ErrorContains(t, observer.Err(), "oom: pods: ", errAway.Error())
		equal(t, len(logs.Containing("")), 1)
		away.Store(false)
		synctest.Sleep(time.Minute)
		testkit.Check(t, observer.Err())
		equal(t, len(logs.Containing("can read the API again")), 1)

		testkit.Check(t, stop())
		testkit.ErrorContains(t, observer.Err(), "stopped")
		equal(t, observer.HasSynced(), true)
	})
}

func TestEventsAreListedAgainWhenThePodsAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset()
		watches := podWatches(client)
		client.PrependWatchReactor("events", func(clienttesting.Action) (bool, watch.Interface, error) {
			return true, watch.NewRaceFreeFake(), nil // it delivers nothing
		})
		observer := start(t, client, oom.Options{}, oom.Scope{})
		create(t, client, oomcase.Event(newPod("a"), noon), oomcase.SandboxEvent(newPod("b"), noon))
		synctest.Sleep(time.Minute)
		equal(t, drain(observer), nil)
		(<-watches).Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		synctest.Sleep(time.Second)
		equal(t, summaries(drain(observer)), []string{"Evicted a/app", "OOMKilled b/"})
	})
}
