package feed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	utilstesting "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

const (
	listPage = "LIST limit=500 continue="
	listOne  = "LIST limit=1 continue="
)

func expired() *apierrors.StatusError { return apierrors.NewResourceExpired("too old") }

func broken() *apierrors.StatusError { return apierrors.NewInternalError(errors.New("broken")) }

func TestListsInPagesAndWatchesFromThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript()
		s.follow(t, s.source(clock.Real{}))
		s.serve(page("10", "more", pod("a", "1")))
		s.serve(page("10", "", pod("b", "2")))
		watcher := s.open()
		watcher.Modify(pod("a", "11"))
		watcher.Delete(pod("b", "12"))
		watcher.Add(pod("b", "13"))
		s.expect(t, listPage, "update a >1 initial=true", "LIST limit=500 continue=more", "update b >2 initial=true",
			"listed", "WATCH from=10", "health <nil>",
			"update a 1>11 initial=false", "delete 2 final=true", "update b >13 initial=false")
	})
}

func TestAWatchThatEndsResumesFromItsLastBookmark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t)
		watcher.Action(watch.Bookmark, pod("", "20"))
		watcher.Stop()
		s.serve(page("25", ""))
		s.expect(t, listOne, "WATCH from=20")
	})
}

func TestAVersionThatTheServerCannotServeLeadsToANewList(t *testing.T) {
	tooNew := apierrors.NewTimeoutError("too large", 1)
	tooNew.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}
	for _, cause := range []*apierrors.StatusError{expired(), tooNew} {
		synctest.Test(t, func(t *testing.T) {
			s, watcher := watching(t, pod("gone", "1"), pod("kept", "2"))
			synctest.Sleep(time.Minute)
			watcher.Error(&cause.ErrStatus)
			s.serve(page("30", "", pod("kept", "21"), pod("new", "22")))
			s.expect(t, listPage, "update kept 2>21 initial=false", "update new >22 initial=false",
				"delete 1 final=false", "listed", "WATCH from=30")
		})
	}
}

func TestExpiryAfterAnOutageListsAtOnceAndIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t)
		watcher.Stop()
		for range 10 {
			s.fail(broken())
		}
		s.serve(page("30", ""))
		watcher = s.open()
		s.take()
		watcher.Error(&expired().ErrStatus)
		s.expect(t, listPage)
	})
}

func TestAnExpiredContinueTokenStartsOverWithLargerPages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript()
		s.follow(t, s.source(clock.Real{}))
		s.serve(page("10", "more", pod("gone", "1")))
		s.take()
		s.fail(expired())
		s.serve(page("20", "", pod("b", "2")))
		s.expect(t, "LIST limit=2000 continue=", "update b >2 initial=true", "delete 1 final=false", "listed", "WATCH from=20")
		s.open().Error(&expired().ErrStatus)
		s.take()
		synctest.Sleep(time.Second)
		s.expect(t, listPage)
	})
}

func TestAListThatFailsHalfwayDeletesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t, pod("a", "1"), pod("b", "2"))
		watcher.Error(&expired().ErrStatus)
		s.serve(page("20", "more", pod("a", "1")))
		s.take()
		s.fail(errors.New("cut"))
		s.expect(t, "health list: cut")
	})
}

func TestAnEmptyWatchIsAFailureAndNeverHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t)
		watcher.Stop()
		s.serve(page("10", ""))
		s.answers <- answer{watcher: watch.NewEmptyWatch()}
		s.expect(t, listOne, "WATCH from=10", "health watch: the connection was dropped or timed out")
	})
}

func TestAnObjectOfTheWrongTypeIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t)
		watcher.Add(&corev1.Node{})
		s.expect(t, "health watch: got a *v1.Node, want a *v1.Pod")
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript()
		s.follow(t, s.source(clock.Real{}))
		s.fail(apierrors.NewTooManyRequests("busy", 20))
		synctest.Sleep(20 * time.Second)
		s.expect(t, listPage, "health list: busy")
		synctest.Sleep(time.Second)
		s.expect(t, listPage)
	})
}

func TestRetryNowDoesNotShortenTheWaitAfterALaterAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t)
		s.feed.RetryNow()
		watcher.Stop()
		s.fail(errors.New("cut"))
		s.expect(t, listOne, "health probe: cut")
	})
}

func TestRequestsThatHangTimeOutOnEveryKindOfClock(t *testing.T) {
	for name, newClock := range map[string]func() (clock.Clock, func(time.Duration)){
		"synctest":  func() (clock.Clock, func(time.Duration)) { return clock.Real{}, time.Sleep },
		"clocktest": func() (clock.Clock, func(time.Duration)) { c := clocktest.NewFake(time.Now()); return c, c.Step },
		"utils": func() (clock.Clock, func(time.Duration)) {
			c := utilstesting.NewFakeClock(time.Now())
			return c, c.Step
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, step := newClock()
				s := newScript()
				s.follow(t, s.source(c))
				s.expect(t, listPage)
				step(time.Minute)
				s.expect(t, "health list: context deadline exceeded")
				step(time.Second)
				s.serve(page("10", ""))
				s.expect(t, listPage, "listed", "WATCH from=10")
				step(time.Minute)
				s.expect(t, "health watch: no answer in 1m0s: context deadline exceeded")
			})
		})
	}
}

func TestAWatchThatGoesSilentIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		j.follow(t, Source[*corev1.Pod]{Clock: clock.Real{}, Client: watchFunc(func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
			watcher := watch.NewRaceFreeFake()
			context.AfterFunc(ctx, func() { watcher.Error(&broken().ErrStatus) }) // as a real stream does
			return watcher, nil
		})})
		synctest.Sleep(11 * time.Minute)
		j.expect(t, "health <nil>", "health <nil>")
	})
}

func TestABadServerGetsUnderThreeAttemptsAMinute(t *testing.T) {
	ending := func(after time.Duration, cause *apierrors.StatusError) func() (watch.Interface, error) {
		return func() (watch.Interface, error) {
			watcher := watch.NewRaceFreeFake()
			time.AfterFunc(after, func() {
				if cause != nil {
					watcher.Error(&cause.ErrStatus)
				}
				watcher.Stop()
			})
			return watcher, nil
		}
	}
	always := func(watcher watch.Interface, err error) func() (watch.Interface, error) {
		return func() (watch.Interface, error) { return watcher, err }
	}
	for name, open := range map[string]func() (watch.Interface, error){
		"answers 500":          always(nil, broken()),
		"drops connections":    always(watch.NewEmptyWatch(), nil),
		"ends watches at once": ending(0, nil),
		"expires every watch":  ending(0, expired()),
		"breaks watches soon":  ending(2*time.Second, broken()),
	} {
		for _, lists := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, lists=%t", name, lists), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var attempts atomic.Int64
					source := Source[*corev1.Pod]{Clock: clock.Real{}}
					source.Client = watchFunc(func(context.Context, metav1.ListOptions) (watch.Interface, error) {
						attempts.Add(1)
						return open()
					})
					if lists {
						source.List = func(context.Context, metav1.ListOptions) (runtime.Object, error) { return page("10", ""), nil }
					}
					new(journal).follow(t, source)
					synctest.Sleep(2 * time.Minute)
					attempts.Store(0)
					synctest.Sleep(100 * time.Minute)
					if n := attempts.Load(); n < 220 || n > 290 {
						t.Errorf("%d attempts in 100 minutes, want about 260", n)
					}
				})
			})
		}
	}
}

func TestWithoutAListEachWatchStartsFromThePresent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript()
		source := s.source(clock.Real{})
		source.List = nil
		s.follow(t, source)
		watcher := s.open()
		watcher.Add(pod("a", "5"))
		watcher.Stop()
		s.open().Add(pod("a", "7"))
		s.expect(t, "WATCH from=", "health <nil>", "update a >5 initial=false",
			"WATCH from=", "health <nil>", "update a 5>7 initial=false")
	})
}

func TestOnTheFakeClientsetSelectorsHoldAndNoWriteIsLostBeforeTheWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		labelled := func(name, version, tier string) *corev1.Pod {
			p := pod(name, version)
			p.Labels = map[string]string{"tier": tier}
			return p
		}
		client := fake.NewSimpleClientset(labelled("a", "1", "db"), labelled("other", "2", "db"), labelled("b", "3", "web"))
		pods, tracker := client.CoreV1().Pods("ns"), client.Tracker()
		var j journal
		j.follow(t, Source[*corev1.Pod]{
			Clock: clock.Real{},
			List:  Lister(pods.List),
			Client: watchFunc(func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				j.add("WATCH %s %s", opts.FieldSelector, opts.LabelSelector)
				if err := tracker.Add(labelled("late", "4", "db")); err != nil {
					return nil, err
				}
				return pods.Watch(ctx, opts)
			}),
			FieldSelector: "metadata.name!=other",
			Matches:       func(p *corev1.Pod) bool { return p.Name != "other" },
			Labels:        labels.SelectorFromSet(labels.Set{"tier": "db"}),
		})
		j.expect(t, "update a >1 initial=true", "listed", "WATCH metadata.name!=other tier=db", "health <nil>", "update late >4 initial=false")

		for _, p := range []*corev1.Pod{labelled("other", "5", "db"), labelled("a", "6", "web"), labelled("b", "7", "db")} {
			_, err := pods.Update(t.Context(), p, metav1.UpdateOptions{})
			testkit.Check(t, err)
		}
		j.expect(t, "delete 1 final=true", "update b >7 initial=false")
	})
}

func TestTheSourceOfANodeSelectsNoOther(t *testing.T) {
	source := Node("here", clock.Real{})
	if !source.selects(&corev1.Node{Name: "here"}) || source.selects(&corev1.Node{Name: "there"}) {
		t.Error("want only the Node of that name")
	}
}

func TestTheHandlerTracksTheServerThroughRandomFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		s, watcher := watching(t)
		stored, held := map[string]string{}, map[string]string{}
		for step := range 2000 {
			name, version := strconv.Itoa(random.IntN(20)), strconv.Itoa(step)
			event := watch.Modified
			if stored[name] = version; random.IntN(3) == 0 {
				event = watch.Deleted
				delete(stored, name)
			}
			if random.IntN(10) > 0 {
				watcher.Action(event, pod(name, version))
			} else {
				watcher.Error(&expired().ErrStatus)
				for name, version := range stored {
					s.serve(page("10", "more", pod(name, version)))
				}
				s.serve(page("10", ""))
				watcher = s.open()
			}
			replay(held, s.take())
			if diff := cmp.Diff(stored, held); diff != "" {
				t.Fatalf("step %d (-server +handler):\n%s", step, diff)
			}
		}
	})
}

// replay applies a journal's updates and deletions to the versions held by name.
func replay(held map[string]string, lines []string) {
	for _, line := range lines {
		switch words := strings.Fields(line); words[0] {
		case "update":
			_, held[words[1]], _ = strings.Cut(words[2], ">")
		case "delete":
			maps.DeleteFunc(held, func(_, version string) bool { return version == words[1] })
		}
	}
}
