package feed

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/testkit"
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
func (j *journal) follow(t *testing.T, source Source[*corev1.Pod]) *Feed {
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
	f := New(source, handler)
	testkit.Start(t.Context(), t, f.Run)
	return f
}

// A watchFunc is a Client that is not a real one.
type watchFunc func(context.Context, metav1.ListOptions) (watch.Interface, error)

func (f watchFunc) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	return f(ctx, opts)
}

// A realClient looks like a typed client that has a server behind it.
type realClient struct{ Client }

func (realClient) GetClient() rest.Interface { return nil }

func TestMain(m *testing.M) { testkit.Main(m) }

// A script is a server that holds each request until the test answers it.
type script struct {
	journal
	answers chan answer
	feed    *Feed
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
		Client: watchFunc(func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			if opts.SendInitialEvents != nil {
				s.add("STREAM")
			} else {
				s.add("WATCH from=%s", opts.ResourceVersion)
			}
			a := s.await(ctx)
			return a.watcher, a.err
		}),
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
	s.feed = s.follow(t, s.source(clock.Real{}))
	s.serve(page("10", "", pods...))
	watcher := s.open()
	s.take()
	return s, watcher
}

// streaming returns a script with a real client, whose first request is waiting.
func streaming(t *testing.T, mayList bool) *script {
	t.Helper()
	s := newScript()
	source := s.source(clock.Real{})
	source.Client = realClient{source.Client}
	if !mayList {
		source.List = nil
	}
	s.feed = s.follow(t, source)
	s.expect(t, "STREAM")
	return s
}

// stream answers a request for a streaming list.
func (s *script) stream(version string, pods ...*corev1.Pod) *watch.RaceFreeFakeWatcher {
	watcher := s.open()
	for _, p := range pods {
		watcher.Add(p)
	}
	end := pod("", version)
	end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	watcher.Action(watch.Bookmark, end)
	synctest.Wait()
	return watcher
}

// awaitSilence lets the time pass until the Feed acts on a watch that has just gone silent.
func (s *script) awaitSilence(t *testing.T, want ...string) {
	t.Helper()
	synctest.Sleep(minSilence - time.Nanosecond)
	s.expect(t)
	for range silenceSpread/time.Second + 1 {
		synctest.Sleep(time.Second)
		if got := s.take(); got != nil {
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("(-want +got):\n%s", diff)
			}
			return
		}
	}
	t.Fatalf("nothing came of the silence, want %q", want)
}
