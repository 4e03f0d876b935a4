package listwatch

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodekit/nodekit/clock"
)

func pod(name, version string) *corev1.Pod {
	return &corev1.Pod{Namespace: "ns", Name: name, ResourceVersion: version}
}

func page(version, next string, pods ...*corev1.Pod) *corev1.PodList {
	list := &corev1.PodList{ResourceVersion: version, Continue: next}
	for _, p := range pods {
		list.Items = append(list.Items, *p)
	}
	return list
}

// A journal holds the requests and the handler's calls, in order.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, fmt.Sprintf(format, args...))
}

// take returns what has happened since the last take, once the bubble is idle.
func (j *journal) take() []string {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	lines := j.lines
	j.lines = nil
	return lines
}

func (j *journal) expect(t *testing.T, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, j.take()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

// follow runs source until the test ends, keeping the version of each pod.
func (j *journal) follow(t *testing.T, source Source[*corev1.Pod]) {
	t.Helper()
	handler := Handler[*corev1.Pod, string]{
		Update: func(kept string, p *corev1.Pod, initial bool) string {
			j.add("update %s %s>%s initial=%t", p.Name, kept, p.ResourceVersion, initial)
			return p.ResourceVersion
		},
		Delete: func(kept string, final *corev1.Pod) { j.add("delete %s final=%t", kept, final != nil) },
		Listed: func() { j.add("listed") },
		Health: func(err error) { j.add("health %v", err) },
	}
	var running sync.WaitGroup
	running.Go(func() { Run(t.Context(), source, handler) })
	t.Cleanup(running.Wait)
}

// A script is a server that holds each request until the test answers it.
type script struct {
	journal
	answers chan answer
}

type answer struct {
	list    runtime.Object
	watcher watch.Interface
	err     error
}

func newScript() *script { return &script{answers: make(chan answer)} }

func (s *script) source(c clock.Clock) Source[*corev1.Pod] {
	return Source[*corev1.Pod]{
		Clock: c,
		List: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			s.add("LIST limit=%d continue=%s", opts.Limit, opts.Continue)
			a := s.await(ctx)
			return a.list, a.err
		},
		Watch: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			s.add("WATCH from=%s", opts.ResourceVersion)
			a := s.await(ctx)
			return a.watcher, a.err
		},
	}
}

func (s *script) await(ctx context.Context) answer {
	select {
	case a := <-s.answers:
		return a
	case <-ctx.Done():
		return answer{err: ctx.Err()}
	}
}

func (s *script) serve(list runtime.Object) { s.answers <- answer{list: list} }

func (s *script) fail(err error) { s.answers <- answer{err: err} }

func (s *script) open() *watch.RaceFreeFakeWatcher {
	watcher := watch.NewRaceFreeFake()
	s.answers <- answer{watcher: watcher}
	synctest.Wait()
	return watcher
}

// watching returns a script that has listed these pods at version 10 and opened a watch.
func watching(t *testing.T, pods ...*corev1.Pod) (*script, *watch.RaceFreeFakeWatcher) {
	t.Helper()
	s := newScript()
	s.follow(t, s.source(clock.Real{}))
	s.serve(page("10", "", pods...))
	watcher := s.open()
	s.take()
	return s, watcher
}
