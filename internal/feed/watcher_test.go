package feed

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	utilstesting "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/health"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestAWatchAsksForBookmarksAndLetsTheServerEndIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		watches := 0
		source := Source[*corev1.Pod]{Clock: clock.Real{}}
		source.Client = watchFunc(func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			if !opts.AllowWatchBookmarks || opts.TimeoutSeconds == nil || *opts.TimeoutSeconds < 300 || *opts.TimeoutSeconds >= 600 {
				t.Errorf("got %v, want bookmarks and a timeout of 5 to 10 minutes", &opts)
				return nil, errors.ErrUnsupported
			}
			watches++
			watcher := watch.NewRaceFreeFake()
			time.AfterFunc(time.Duration(*opts.TimeoutSeconds)*time.Second, func() {
				if ctx.Err() != nil && t.Context().Err() == nil {
					t.Error("we cut a watch before the server had ended it")
				}
				watcher.Stop()
			})
			return watcher, nil
		})
		new(journal).follow(t, source)
		synctest.Sleep(time.Hour)
		if watches < 7 || watches > 13 {
			t.Errorf("%d watches in an hour, want 7 to 13", watches)
		}
	})
}

func TestNoRequestWatchOrTimerOutlivesItsUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clk, s := utilstesting.NewFakeClock(time.Now()), newScript()
		source := s.source(clk)
		list, client := source.List, source.Client
		var requests []context.Context
		begin := func(request context.Context) {
			if i := slices.IndexFunc(requests, func(ctx context.Context) bool { return ctx.Err() == nil }); i >= 0 {
				t.Errorf("request %d is still open at request %d", i, len(requests))
			}
			requests = append(requests, request)
		}
		source.List = func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			begin(ctx)
			return list(ctx, opts)
		}
		source.Client = realClient{watchFunc(func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			begin(ctx)
			return client.Watch(ctx, opts)
		})}
		f := New(source, Handler[*corev1.Pod, int]{})
		stop := testkit.Start(t.Context(), t, f.Run)

		s.fail(broken())
		synctest.Wait()
		f.RetryNow()
		stream := s.open()
		stream.Error(&broken().ErrStatus)
		s.serve(page("10", ""))
		watcher := s.open()
		watcher.Error(&broken().ErrStatus)
		synctest.Wait()
		testkit.Check(t, stop())

		if !stream.IsStopped() || !watcher.IsStopped() || clk.HasWaiters() {
			t.Errorf("stream stopped: %t, watch stopped: %t, timers left: %d", stream.IsStopped(), watcher.IsStopped(), clk.Waiters())
		}
		if err := f.Err(); !errors.Is(err, health.ErrStopped) {
			t.Errorf("Err is %v after Run", err)
		}
	})
}
