package oom_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

func newObserver(tb testing.TB) *oom.Observer {
	tb.Helper()
	observer, err := oom.New(oom.Options{})
	testkit.Check(tb, err)
	return observer
}

// compare runs a workload on both sides. take receives one record.
func compare(b *testing.B, workload func(b *testing.B, handler cache.ResourceEventHandler, take func())) {
	b.Helper()
	b.Run("impl=nodekit", func(b *testing.B) {
		observer, ctx := newObserver(b), b.Context()
		workload(b, observer, func() {
			for range observer.Records(ctx) {
				break
			}
		})
	})
	b.Run("impl=autoscaler", func(b *testing.B) {
		handler := newAutoscaler()
		workload(b, handler, handler.take)
	})
}

// bySize gives a thousand pods, so that no one pod stays in the fastest cache.
func bySize(b *testing.B, run func(b *testing.B, pods []*corev1.Pod)) {
	b.Helper()
	for _, containers := range []int{1, 30} {
		b.Run(fmt.Sprint("containers=", containers), func(b *testing.B) {
			pods, newPod := make([]*corev1.Pod, 1024), podMaker(b, containers)
			for i := range pods {
				pods[i] = newPod(i)
			}
			run(b, pods)
		})
	}
}

func each(pods []*corev1.Pod, change func(*corev1.Pod) *corev1.Pod) []*corev1.Pod {
	changed := make([]*corev1.Pod, len(pods))
	for i, pod := range pods {
		changed[i] = change(pod)
	}
	return changed
}

func restarted(pod *corev1.Pod) *corev1.Pod { return oomcase.Restarted(pod, noon) }

// updates times updates that bring no news.
func updates(old []*corev1.Pod) func(*testing.B, cache.ResourceEventHandler, func()) {
	pods := each(old, (*corev1.Pod).DeepCopy)
	return func(b *testing.B, handler cache.ResourceEventHandler, _ func()) {
		b.Helper()
		for _, pod := range old {
			handler.OnAdd(pod, true)
		}
		for i := 0; b.Loop(); i = (i + 1) & 1023 {
			handler.OnUpdate(old[i], pods[i])
		}
	}
}

func BenchmarkOOMUpdateWithNoKill(b *testing.B) {
	bySize(b, func(b *testing.B, pods []*corev1.Pod) {
		b.Helper()
		workload := updates(pods)
		compare(b, workload)
		b.Run("impl=floor", func(b *testing.B) { workload(b, &floor{}, nil) })
	})
}

func BenchmarkOOMUpdateWithAKnownKill(b *testing.B) {
	bySize(b, func(b *testing.B, pods []*corev1.Pod) {
		b.Helper()
		compare(b, updates(each(pods, restarted)))
	})
}

// Every pod is in a crash loop, so the memory of its kills fills up.
func BenchmarkOOMNewKillToRecord(b *testing.B) {
	ids := make([]string, 256)
	for i := range ids {
		ids[i] = fmt.Sprintf("containerd://%064x", i)
	}
	bySize(b, func(b *testing.B, old []*corev1.Pod) {
		b.Helper()
		pods := each(old, restarted)
		compare(b, func(b *testing.B, handler cache.ResourceEventHandler, take func()) {
			b.Helper()
			for n := 0; b.Loop(); n++ {
				i, id := n%len(pods), ids[n/len(pods)%len(ids)]
				old[i].Status.ContainerStatuses[0].ContainerID = id
				pods[i].Status.ContainerStatuses[0].LastTerminationState.Terminated.ContainerID = id
				handler.OnUpdate(old[i], pods[i])
				take()
			}
		})
	})
}

func BenchmarkOOMEvictionEventToRecord(b *testing.B) {
	uids := make([]types.UID, 1<<17) // more than an Observer remembers
	for i := range uids {
		uids[i] = uid(i)
	}
	event := oomcase.Event(oomcase.Pod("shop", "checkout"), noon)
	compare(b, func(b *testing.B, handler cache.ResourceEventHandler, take func()) {
		b.Helper()
		for n := 0; b.Loop(); n++ {
			event.InvolvedObject.UID = uids[n%len(uids)]
			handler.OnAdd(event, false)
			take()
		}
	})
}

// The autoscaler ignores adds and deletes, so there is nothing to compare with.
func BenchmarkOOMAddAndDelete(b *testing.B) {
	bySize(b, func(b *testing.B, pods []*corev1.Pod) {
		b.Helper()
		b.Run("impl=nodekit", func(b *testing.B) {
			observer := newObserver(b)
			for n := 0; b.Loop(); n++ {
				observer.OnAdd(pods[n%len(pods)], false)
				observer.OnDelete(pods[(n+len(pods)/2)%len(pods)])
			}
		})
	})
}
