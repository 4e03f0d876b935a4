package feed

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/testkit"
)

const well = "health <nil>"

var (
	blind     = "health " + ErrBlind.Error()
	rewritten = "health " + errRewritten.Error()
)

func (s *script) expectErr(t *testing.T, want error) {
	t.Helper()
	synctest.Wait()
	if err := s.feed.Err(); !errors.Is(err, want) {
		t.Fatalf("Err is %v, want %v", err, want)
	}
}

func TestAWatchWithBookmarksIsNeverProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t)
		for range 60 {
			synctest.Sleep(62 * time.Second)
			watcher.Action(watch.Bookmark, pod("", "20"))
		}
		s.expect(t)
	})
}

func TestSilenceWithNothingMissedCostsOneListAndIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := watching(t, pod("a", "1"), pod("b", "2"))
		for range 3 {
			s.awaitSilence(t, listPage)
			s.serve(page("99", "more", pod("a", "1")))
			s.serve(page("99", "", pod("b", "2")))
			s.expect(t, "LIST limit=500 continue=more", well)
		}
	})
}

func TestAMissedChangeIsAFailureUntilAWatchDelivers(t *testing.T) {
	for name, found := range map[string]*corev1.PodList{
		"update":        page("99", "", pod("a", "50")),
		"addition":      page("99", "", pod("a", "1"), pod("b", "50")),
		"deletion":      page("99", ""),
		"restore":       page("5", "", pod("a", "0")),
		"first of many": page("99", "more", pod("a", "50")),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, _ := watching(t, pod("a", "1"))
				s.awaitSilence(t, listPage)
				s.serve(found)
				s.expect(t, blind, listPage)
				s.serve(page("100", "", pod("a", "60")))
				watcher := s.open()
				s.expect(t, "update a 1>60 initial=false", "listed", "WATCH from=100", blind)
				s.expectErr(t, ErrBlind)
				watcher.Action(watch.Bookmark, pod("", "101"))
				s.expect(t, well)
				s.expectErr(t, nil)
			})
		})
	}
}

// The fake clientset looks like this too, if a test gives its objects versions.
func TestASilentServerThatIsBehindUsButHasTheSameObjectsIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := watching(t, pod("a", "1"))
		s.awaitSilence(t, listPage)
		s.serve(page("5", "", pod("a", "1")))
		s.serve(page("5", "", pod("a", "1")))
		s.open()
		s.expect(t, listPage, "update a 1>1 initial=false", "listed", "WATCH from=5", well)
	})
}

// missADeletionAndRecoverByAProbe is for a Feed that watches one object.
func (s *script) missADeletionAndRecoverByAProbe(t *testing.T) {
	t.Helper()
	s.awaitSilence(t, listPage)
	s.serve(page("99", ""))
	s.serve(page("99", ""))
	s.open()
	s.take()
	s.awaitSilence(t, listPage)
	s.expectErr(t, ErrBlind)
	s.serve(page("120", ""))
	s.expectErr(t, nil)
}

func TestWithNoStreamsOrBookmarksACleanProbeEndsTheFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := watching(t, pod("a", "1"))
		s.missADeletionAndRecoverByAProbe(t)
	})
}

func TestAChangeThatArrivesDuringTheProbeWasNotMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t, pod("a", "1"))
		s.awaitSilence(t, listPage)
		watcher.Modify(pod("a", "50"))
		s.serve(page("99", "", pod("a", "50")))
		s.expect(t, "update a 1>50 initial=false")
	})
}

func TestAFailedProbeIsAFailureAndLeadsToANewList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := watching(t)
		s.awaitSilence(t, listPage)
		s.fail(errors.New("cut"))
		s.expect(t, "health probe: cut")
		s.serve(page("20", ""))
		s.open()
		s.expect(t, listPage, "listed", "WATCH from=20", well)
	})
}

func TestSilenceIsCountedAcrossWatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t)
		synctest.Sleep(80 * time.Second)
		watcher.Stop() // as a gateway with a short idle timeout does
		s.serve(page("10", ""))
		s.open()
		s.take()
		synctest.Sleep(41 * time.Second)
		s.expect(t, listPage)
	})
}

func TestAServerThatIsBehindUsIsListedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t, pod("a", "8"))
		watcher.Stop()
		s.serve(page("9", "more", pod("a", "8")))
		s.expect(t, listOne, rewritten, listPage)
		s.serve(page("9", "", pod("a", "3")))
		s.open()
		s.expect(t, "update a 8>3 initial=false", "listed", "WATCH from=9", well)
	})
}

// afterOutage returns a script whose Feed is probing, after a failure at version 10.
func afterOutage(t *testing.T) *script {
	t.Helper()
	s, watcher := watching(t, pod("a", "8"))
	watcher.Error(&broken().ErrStatus)
	s.take()
	synctest.Sleep(time.Second)
	s.expect(t, listPage)
	return s
}

func TestARestoredServerThatHasOvertakenUsIsFoundByItsObjects(t *testing.T) {
	for _, found := range []*corev1.PodList{page("99", "", pod("a", "3")), page("99", "", pod("a", "8"), pod("b", "9"))} {
		synctest.Test(t, func(t *testing.T) {
			s := afterOutage(t)
			s.serve(found)
			s.expect(t, rewritten, listPage)
		})
	}
}

func TestAfterAnOutageTheWatchResumesAndSoLosesNoVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := afterOutage(t)
		s.serve(page("99", "", pod("b", "50")))
		s.open().Delete(pod("a", "40"))
		synctest.Sleep(time.Minute)
		s.expect(t, "WATCH from=10", well, "delete 8 final=true")
	})
}

func TestAnObjectThatARestoreHasLostIsDeletedByANewList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := afterOutage(t)
		s.serve(page("99", ""))
		s.open().Add(pod("b", "50"))
		s.take()
		synctest.Sleep(replyTimeout)
		s.serve(page("99", "", pod("b", "50")))
		s.expect(t, listPage, "update b 50>50 initial=false", "delete 8 final=false", "listed", "WATCH from=99")
	})
}

func TestAQuietSourceIsListedAgainOnlyOnRequestAndProbedWithNoSelector(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript()
		source := s.source(clock.Real{})
		list := source.List
		source.Client, source.Quiet, source.FieldSelector = realClient{source.Client}, true, "reason=Evicted"
		source.List = func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			s.add("selector %s", opts.FieldSelector)
			return list(ctx, opts)
		}
		f := s.follow(t, source)
		s.serve(page("10", "", pod("a", "1")))
		watcher := s.open()
		s.take()
		synctest.Sleep(time.Hour)
		watcher.Stop()
		s.serve(page("20", "more", pod("a", "1")))
		watcher = s.open()
		s.expect(t, "selector ", listOne, "WATCH from=10", well)

		watcher.Error(&broken().ErrStatus)
		s.serve(page("20", "more", pod("a", "1")))
		s.open()
		s.take()
		synctest.Sleep(time.Hour)
		s.expect(t)
		f.Relist()
		s.expect(t, "selector reason=Evicted", listPage)
	})
}

func TestARealClientStreamsItsListAndKeepsThatWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, true)
		if s.feed.HasSynced() {
			t.Error("synced before the list")
		}
		watcher := s.stream("10", pod("b", "7"), pod("a", "1"))
		watcher.Modify(pod("a", "11"))
		s.expect(t, "update b >7 initial=true", "update a >1 initial=true", "listed", well, "update a 1>11 initial=false")
		if !s.feed.HasSynced() {
			t.Error("not synced after the list")
		}
		watcher.Error(&expired().ErrStatus)
		watcher = s.stream("30", pod("a", "11"))
		s.expect(t, "STREAM", "update a 11>11 initial=false", "delete 7 final=false", "listed", well)
		synctest.Sleep(time.Second)
		watcher.Stop()
		s.serve(page("30", "", pod("a", "11")))
		s.expect(t, listOne, "WATCH from=30")
	})
}

func TestOnlyTheBookmarkThatSaysSoEndsAStreamedList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, impostor := streaming(t, true), pod("a", "1")
		impostor.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
		watcher := s.open()
		watcher.Add(impostor)
		watcher.Action(watch.Bookmark, pod("", "5"))
		watcher.Add(pod("b", "2"))
		s.expect(t, "update a >1 initial=true", "update b >2 initial=true")
	})
}

func TestAServerThatRefusesToStreamIsNotAskedAgain(t *testing.T) {
	for _, refusal := range []error{apierrors.NewInvalid(schema.GroupKind{}, "", nil), apierrors.NewBadRequest("no")} {
		synctest.Test(t, func(t *testing.T) {
			s := streaming(t, true)
			s.fail(refusal)
			s.serve(page("10", ""))
			s.open().Error(&expired().ErrStatus)
			s.expect(t, listPage, "listed", "WATCH from=10", well, listPage)
		})
	}
}

func TestAStreamThatBreaksGivesWayToPagesButOneThatCannotOpenDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, true)
		s.fail(errors.New("refused"))
		watcher := s.open()
		watcher.Add(pod("gone", "1"))
		watcher.Error(&broken().ErrStatus)
		s.serve(page("10", "", pod("a", "2")))
		s.expect(t, "health watch: refused", "STREAM", "update gone >1 initial=true",
			listPage, "update a >2 initial=true", "delete 1 final=false", "listed", "WATCH from=10")
	})
}

func TestBehindASilentGatewayListsKeepTheHandlerGoingAndErrSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, true)
		for range 2 {
			s.open()
			synctest.Sleep(replyTimeout)
			s.serve(page("10", ""))
			s.open()
			s.expect(t, blind, listPage, "listed", "WATCH from=10", blind)
			s.expectErr(t, ErrBlind)
			if !s.feed.HasSynced() {
				t.Error("not synced after a list")
			}
			s.awaitSilence(t, "STREAM")
		}
		s.stream("20")
		s.expectErr(t, nil)
	})
}

func TestOnAServerThatCannotStreamAFailureLastsUntilATrialWatchDelivers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, true)
		s.fail(apierrors.NewBadRequest("no"))
		relist := func(want error) {
			t.Helper()
			s.serve(page("10", "", pod("a", "1")))
			s.open()
			s.take()
			s.expectErr(t, want)
		}
		relist(nil)
		s.awaitSilence(t, listPage)
		s.serve(page("20", "", pod("a", "15")))
		relist(ErrBlind)

		s.awaitSilence(t, "WATCH from=")
		s.open()
		relist(ErrBlind)
		s.awaitSilence(t, "WATCH from=")
		s.fail(broken())
		relist(ErrBlind)
		s.awaitSilence(t, "WATCH from=")
		trial := s.open()
		trial.Add(pod("a", "1"))
		relist(nil)
		if !trial.IsStopped() {
			t.Error("the trial watch is still open")
		}
	})
}

// A trial watch would have nothing to deliver.
func TestOnAServerThatCannotStreamAndHasNoObjectsACleanProbeEndsTheFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, true)
		s.fail(apierrors.NewBadRequest("no"))
		s.serve(page("10", "", pod("a", "1")))
		s.open()
		s.take()
		s.missADeletionAndRecoverByAProbe(t)
	})
}

func TestWithoutAListAnObjectIsGoneOnlyOnceABookmarkHasComeWithoutIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, false)
		s.stream("10", pod("a", "1"), pod("b", "2"), pod("gone", "3")).Stop()
		s.fail(apierrors.NewBadRequest("no"))
		watcher := s.open()
		s.take()
		watcher.Add(pod("a", "1"))
		watcher.Add(pod("b", "2"))
		watcher.Action(watch.Bookmark, pod("", "20"))
		s.expect(t, "update a 1>1 initial=false", "update b 2>2 initial=false", "delete 3 final=false")
	})
}

func TestWithoutAListSilenceIsTestedByANewWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, false)
		s.stream("10", pod("a", "1"))
		s.take()
		s.awaitSilence(t, "STREAM")
		s.fail(apierrors.NewBadRequest("no"))
		s.open().Add(pod("a", "1"))
		s.expect(t, "WATCH from=", well, "update a 1>1 initial=false")

		s.awaitSilence(t, "WATCH from=")
		watcher := s.open()
		synctest.Sleep(replyTimeout)
		s.expect(t, well, blind)
		watcher.Action(watch.Bookmark, pod("", "20")) // so it works, and the object is gone
		s.expect(t, "delete 1 final=false", well)
	})
}

func TestAWatchThatIsOptionalAndForbiddenIsTriedRarelyOrOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, false)
		for range 12 {
			s.fail(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role")))
		}
		s.take()
		synctest.Sleep(7 * time.Minute)
		s.expect(t)
		if err := s.feed.Err(); !apierrors.IsForbidden(err) || s.feed.HasSynced() {
			t.Errorf("Err is %v and HasSynced %t, want the refusal and false", err, s.feed.HasSynced())
		}
		s.feed.RetryNow()
		s.expect(t, "STREAM")
		s.stream("10")
		testkit.Check(t, s.feed.Err())
	})
}

func TestAfterALongOutageTheWatchGetsTimeToCatchUpBeforeAProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, watcher := watching(t)
		watcher.Stop()
		for range 20 {
			s.fail(broken())
		}
		s.serve(page("99", "", pod("a", "50")))
		s.open()
		s.take()
		synctest.Sleep(replayTime - time.Nanosecond)
		s.expect(t)
		synctest.Sleep(time.Nanosecond)
		s.expect(t, listPage)
	})
}

func TestWithoutAListAWatchOwesNothingUntilThereIsAnObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := streaming(t, false)
		s.fail(apierrors.NewBadRequest("no"))
		s.open()
		synctest.Sleep(replyTimeout)
		s.expect(t, "WATCH from=", well)
	})
}
