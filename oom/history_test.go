package oom_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

func TestWhatHappensWhileTheFirstListIsLateIsNotHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewSimpleClientset(
			oomcase.Killed(newPod("old"), time.Now().Add(-time.Second)), oomcase.Event(newPod("old"), time.Now().Add(-time.Second)),
			oomcase.Killed(newPod("from-a-wrong-clock"), time.Now().Add(time.Hour)), failingCreation(newPod("no-time"), crunMessage),
		)
		var away atomic.Bool
		away.Store(true)
		failRequests(client, "list", "*", failWhile(&away))
		observer := start(t, client, oom.Options{Logger: new(testkit.Logs).Logger()}, oom.Scope{})
		synctest.Sleep(time.Minute)
		create(t, client, oomcase.Killed(newPod("a"), time.Now()), oomcase.Evicted(newPod("b"), time.Now()), oomcase.Event(newPod("c"), time.Now()))
		away.Store(false)
		synctest.Sleep(time.Minute)
		equal(t, summaries(drain(observer)), []string{"Evicted b/app", "Evicted c/app", "OOMKilled a/app"})
	})
}

func TestAPodThatComesIntoScopeBringsNoHistory(t *testing.T) {
	const month = 30 * 24 * time.Hour
	for name, c := range map[string]struct {
		since           time.Duration // before the start; 0 for none
		created, killed time.Duration // before the start; 0 for no creation time
		want            int
	}{
		"Since is now":                         {time.Second, 0, month, 0},
		"no Since":                             {0, 2 * month, month, 0},
		"Since takes it in":                    {month, 2 * month, month, 1},
		"killed after the start":               {0, month, -30 * time.Second, 1},
		"new, on a node whose clock is behind": {0, -30 * time.Second, time.Hour, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var opts oom.Options
				pod := oomcase.Restarted(newPod("a"), time.Now().Add(-c.killed))
				if c.since != 0 {
					opts.Since = time.Now().Add(-c.since)
				}
				if c.created != 0 {
					pod.CreationTimestamp = metav1.NewTime(time.Now().Add(-c.created))
				}
				client := fake.NewSimpleClientset(pod)
				running, handler := start(t, client, opts, oom.Scope{LabelSelector: "tier=db"}), newObserver(t, opts)
				synctest.Sleep(time.Minute)
				pod.Labels = map[string]string{"tier": "db"}
				for i, version := range []*corev1.Pod{pod, oomcase.Restarted(pod, time.Now())} {
					applyStep(t, client, oomcase.Step{Pod: version})
					handler.OnAdd(version, false)
					want := max(c.want, i) // the second kill is news in every case
					equal(t, [2]int{len(drain(running)), len(drain(handler))}, [2]int{want, want})
				}
			})
		})
	}
}
