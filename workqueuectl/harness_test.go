package workqueuectl_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type (
	key     = cache.ObjectName
	options = workqueuectl.Options[key]
	result  = workqueuectl.Result
)

var (
	a, b    = named("a"), named("b")
	errBoom = errors.New("boom")
	// exact retries after 1 s, 2 s, 4 s and so on.
	exact = backoff.Policy{Initial: time.Second, Jitter: backoff.NoJitter}
)

func named(name string) key { return key{Name: name} }

// A rig is a controller in a synctest bubble, which also proves that it leaves
// no goroutine behind.
type rig struct {
	*testing.T
	*workqueuectl.Controller[key]
	clock   clock.Clock
	advance func(time.Duration)
	cancel  context.CancelFunc
	exited  chan error
	logs    testkit.Logs

	mu    sync.Mutex // guards calls
	calls []string
}

// onEveryClock runs a test on the three kinds of time that users test with.
func onEveryClock(t *testing.T, test func(*rig)) {
	t.Helper()
	for _, name := range []string{"synctest", "clocktest", "k8s"} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(r *rig) {
				start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
				switch name {
				case "clocktest":
					fake := clocktest.NewFake(start)
					r.clock, r.advance = fake, fake.Step
				case "k8s":
					fake := testingclock.NewFakeClock(start)
					r.clock, r.advance = fake, fake.Step
				}
				test(r)
			})
		})
	}
}

func inBubble(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(&rig{T: t, clock: clock.Real{}, advance: time.Sleep})
	})
}

// build makes the controller. Each call of handle is noted first.
func (r *rig) build(opts options, handle func(context.Context, key) (result, error)) {
	r.Helper()
	opts.Clock = r.clock
	var err error
	r.Controller, err = workqueuectl.New("test", func(ctx context.Context, k key) (result, error) {
		r.note(k.String())
		return handle(ctx, k)
	}, opts)
	r.check(err)
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.logs.Context(r.Context()))
	r.cancel, r.exited = cancel, make(chan error, 1)
	go func() { r.exited <- r.Controller.Run(ctx) }()
	synctest.Wait()
}

func (r *rig) launch(opts options, handle func(context.Context, key) (result, error)) {
	r.Helper()
	r.build(opts, handle)
	r.start()
}

func (r *rig) stop() {
	r.Helper()
	r.cancel()
	r.check(<-r.exited)
}

func (r *rig) step(d time.Duration) {
	synctest.Wait()
	r.advance(d)
	synctest.Wait()
}

func (r *rig) note(call string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
}

// takeCalls returns the calls since it was last used.
func (r *rig) takeCalls() (calls []string) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	calls, r.calls = r.calls, nil
	return calls
}

func (r *rig) wantCalls(want ...string) {
	r.Helper()
	if diff := cmp.Diff(want, r.takeCalls(), cmpopts.EquateEmpty()); diff != "" {
		r.Fatalf("calls (-want +got):\n%s", diff)
	}
}

// wantCallsAfter checks that the calls come after d, and no sooner.
func (r *rig) wantCallsAfter(d time.Duration, want ...string) {
	r.Helper()
	r.step(d - 1)
	r.wantCalls()
	r.step(1)
	r.wantCalls(want...)
}

func (r *rig) wantNoMoreCalls() {
	r.Helper()
	r.step(24 * time.Hour)
	r.wantCalls()
}

func (r *rig) wantStatus(k key, want workqueuectl.Status) {
	r.Helper()
	synctest.Wait()
	if diff := cmp.Diff(want, r.Status(k), cmpopts.EquateErrors()); diff != "" {
		r.Fatalf("Status(%v) (-want +got):\n%s", k, diff)
	}
}

func (r *rig) wantMetric(registry prometheus.Gatherer, name string, want float64) {
	r.Helper()
	synctest.Wait()
	if got, ok := testkit.Metrics(r, registry)[name+`{name="test"}`]; !ok || got != want {
		r.Fatalf("%s is %v (exported: %v), want %v", name, got, ok, want)
	}
}

func (r *rig) logged() string {
	synctest.Wait()
	return r.logs.String()
}

func (r *rig) wantLog(parts ...string) {
	r.Helper()
	wantText(r.T, r.logged(), parts...)
}

func (r *rig) wantSilence() {
	r.Helper()
	if log := r.logged(); log != "" {
		r.Fatalf("logged:\n%s", log)
	}
}

func (r *rig) check(err error) {
	r.Helper()
	testkit.Check(r, err)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func succeed(context.Context, key) (result, error) { return result{}, nil }

func fail(context.Context, key) (result, error) { return result{}, errBoom }

func untilCancelled(ctx context.Context, _ key) (result, error) {
	<-ctx.Done()
	return result{}, ctx.Err()
}

// A gate is a handler that returns the errors that the test sends it.
type gate chan error

func (g gate) handle(ctx context.Context, _ key) (result, error) {
	select {
	case err := <-g:
		return result{}, err
	case <-ctx.Done():
		return result{}, ctx.Err()
	}
}

// A stubInformer delivers what the test tells its handler.
type stubInformer struct {
	cache.ResourceEventHandler
	synced  chan struct{}
	removed bool
	refusal error
	stopped bool
}

func newInformer() *stubInformer { return &stubInformer{synced: make(chan struct{})} }

// list delivers the initial list.
func (s *stubInformer) list(objects ...metav1.Object) {
	for _, obj := range objects {
		s.OnAdd(obj, true)
	}
	close(s.synced)
	synctest.Wait()
}

func (s *stubInformer) AddEventHandlerWithOptions(h cache.ResourceEventHandler, _ cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	s.ResourceEventHandler = h
	return s, s.refusal
}

func (s *stubInformer) RemoveEventHandler(cache.ResourceEventHandlerRegistration) error {
	s.removed = true
	return nil
}

func (s *stubInformer) IsStopped() bool                     { return s.stopped }
func (s *stubInformer) HasSynced() bool                     { return cache.IsDone(s) }
func (s *stubInformer) HasSyncedChecker() cache.DoneChecker { return s }
func (s *stubInformer) Name() string                        { return "stub" }
func (s *stubInformer) Done() <-chan struct{}               { return s.synced }

// watchSelf starts a controller of the objects of a new informer.
func (r *rig) watchSelf(opts options, handle func(context.Context, key) (result, error), filters ...workqueuectl.Filter) *stubInformer {
	r.Helper()
	informer := newInformer()
	r.build(opts, handle)
	r.check(workqueuectl.WatchSelf(r.Controller, informer, filters...))
	r.start()
	return informer
}

func pod(name string, uid types.UID, version int) *corev1.Pod {
	return &corev1.Pod{Name: name, UID: uid, ResourceVersion: fmt.Sprint(version)}
}

func withGeneration(p *corev1.Pod, generation int64) *corev1.Pod {
	p.Generation = generation
	return p
}

func quiet(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }
