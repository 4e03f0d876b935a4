package feed

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodekit/nodekit/clock"
)

const (
	// A healthy watch gets a bookmark every minute. We probe after a silence of
	// minSilence and a random part of silenceSpread.
	minSilence    = 90 * time.Second
	silenceSpread = 30 * time.Second
	// replayTime lets a watch begin to deliver what an outage held up, before a probe
	// calls that missed.
	replayTime = 5 * time.Second
)

// ErrBlind says that watches do not work, though other requests may. A Feed that can
// list then does so about every two minutes.
var ErrBlind = errors.New("watch: it is open but delivers nothing; a proxy may be holding its events back")

var (
	errEndsAtOnce = errors.New("watch: the server keeps ending it at once")
	errRewritten  = errors.New("the server's history has changed, as after a restore of etcd")
)

// A follower lists and watches, and starts again after any failure. It is used by
// one goroutine.
type follower[T Object, V any] struct {
	source        *Source[T]
	store         *store[T, V]
	lister        lister[T, V]
	report        func(error)
	relist, retry <-chan struct{}

	version string    // where the next watch resumes; empty if it cannot
	probeAt time.Time // when the silence will have been too long
	streams bool      // the client and the server can stream a list, as far as we know
	blind   bool      // a watch has failed to deliver, and none has been seen to work since
}

func (f *follower[T, V]) run(ctx context.Context) {
	pace := pacer{optional: f.source.List == nil}
	for afterFailure := false; ctx.Err() == nil; {
		received(f.retry) // this attempt answers it
		if received(f.relist) || f.source.List == nil {
			f.version = ""
		}
		resumed := f.version != ""
		lasted, err := f.attempt(ctx, afterFailure)
		if isOutdated(err) {
			f.version = ""
		}
		afterFailure = err != nil
		if delay := pace.next(resumed, lasted, err); delay > 0 && ctx.Err() == nil {
			f.wait(ctx, delay, cmp.Or(err, errEndsAtOnce))
		}
	}
}

func received(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// wait reports a failure and waits for the next attempt.
func (f *follower[T, V]) wait(ctx context.Context, delay time.Duration, cause error) {
	alarm := clock.NewAlarm(f.source.Clock)
	defer alarm.Stop()
	alarm.Set(f.source.Clock.Now().Add(delay)) // before a test that hears of the failure steps the clock
	f.report(cause)
	select {
	case <-alarm.C():
	case <-f.retry:
	case <-ctx.Done():
	}
}

// attempt brings the store up to date, follows one watch to its end, and returns
// how long that was open.
func (f *follower[T, V]) attempt(ctx context.Context, afterFailure bool) (lasted time.Duration, err error) {
	var w *watcher[T]
	var owed debt
	if f.version != "" {
		owed.deletions, err = f.checkVersion(ctx, afterFailure)
	} else {
		w, err = f.stream(ctx)
	}
	if w == nil && err == nil {
		w, err = f.listAndWatch(ctx, &owed)
	}
	if err != nil {
		return 0, err
	}
	defer w.close()
	if owed.state || len(owed.deletions) > 0 {
		owed.due = w.openedAt.Add(replyTimeout)
	}
	if replayed := w.openedAt.Add(replayTime); afterFailure && !f.probeAt.IsZero() && f.probeAt.Before(replayed) {
		f.probeAt = replayed
	}
	f.reportHealth()
	if err = f.follow(ctx, w, owed); errors.Is(err, errEnded) {
		err = nil
	}
	return f.source.Clock.Since(w.openedAt), err
}

func (f *follower[T, V]) setBlind(blind bool) {
	f.blind = blind
	f.reportHealth()
}

// reportHealth is for a watch that has not failed, and so is either blind or well.
func (f *follower[T, V]) reportHealth() {
	if f.blind {
		f.report(ErrBlind)
	} else {
		f.report(nil)
	}
}

// A debt is what a new watch must deliver soon, if it works.
type debt struct {
	state     bool                   // the objects that exist, since it began with no list
	deletions []types.NamespacedName // of objects that a probe did not find
	due       time.Time              // zero if nothing is owed
}

// checkVersion makes sure that a watch can resume. A server that was restored from
// a backup accepts a version from its lost future, and stays silent until it gets
// there. By the time we are back it may have got there, so after a failure we compare
// the objects too. It returns those whose deletion the watch must deliver.
func (f *follower[T, V]) checkVersion(ctx context.Context, afterFailure bool) ([]types.NamespacedName, error) {
	depth := versionOnly
	if afterFailure {
		depth = firstPage
	}
	found, err := f.lister.probe(ctx, f.version, depth)
	if found.rewritten {
		f.report(errRewritten)
		return nil, errOutdated
	}
	return found.gone, err
}

// stream reads the present state through a watch, and returns that watch. It returns
// neither a watch nor an error if the caller should list in pages instead.
func (f *follower[T, V]) stream(ctx context.Context) (*watcher[T], error) {
	if !f.streams {
		return nil, nil
	}
	opts := f.source.options()
	opts.SendInitialEvents, opts.ResourceVersionMatch = new(true), metav1.ResourceVersionMatchNotOlderThan
	w, err := openWatch(ctx, f.source, opts)
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		f.streams = false
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	f.store.beginPass()
	for {
		e, err := w.next(ctx, f.source.Clock.Now().Add(replyTimeout), nil)
		switch {
		case err != nil:
			w.close()
			if errors.Is(err, errSilent) {
				f.setBlind(true)
			}
			return nil, ctx.Err()
		case e.kind == watch.Bookmark && e.obj.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true":
			f.version, f.blind = e.obj.GetResourceVersion(), false
			f.store.endList()
			f.postponeProbe()
			return w, nil
		}
		f.apply(e, !f.store.listed)
	}
}

// listAndWatch lists if it must and may, and opens a plain watch.
func (f *follower[T, V]) listAndWatch(ctx context.Context, owed *debt) (w *watcher[T], err error) {
	if f.version == "" {
		if f.source.List == nil {
			f.store.beginPass()
			owed.state = f.source.isReal() && len(f.store.items) > 0
		} else if f.version, err = f.lister.list(ctx); err != nil {
			return nil, err
		}
		f.postponeProbe()
	}
	opts := f.source.options()
	opts.ResourceVersion = f.version
	return openWatch(ctx, f.source, opts)
}

// follow applies the events of w until that ends, or is found not to work.
func (f *follower[T, V]) follow(ctx context.Context, w *watcher[T], owed debt) error {
	for {
		e, err := w.next(ctx, cmp.Or(owed.due, f.probeAt), f.relist)
		if errors.Is(err, errSilent) && owed.due.IsZero() {
			e, err = f.probeSilence(ctx, w)
		} else if errors.Is(err, errSilent) {
			err, owed = f.collect(owed), debt{}
		}
		if err != nil {
			return err
		}
		if e.kind == "" {
			continue
		}
		if owed.state {
			owed = debt{}
		}
		// The fake clientset gives objects no version, so there the next attempt lists.
		f.version = e.obj.GetResourceVersion()
		f.apply(e, false)
		if e.kind == watch.Bookmark && f.source.List == nil {
			f.store.endPass() // the objects that the watch began with have all come by now
		}
		f.postponeProbe()
		if f.blind {
			f.setBlind(false)
		}
	}
}

func (f *follower[T, V]) apply(e event[T], initial bool) {
	if e.kind == watch.Deleted {
		f.store.remove(nameOf(e.obj), e.obj)
	} else if e.kind != watch.Bookmark {
		f.store.see(e.obj, initial)
	}
}

// collect judges a debt that has come due.
func (f *follower[T, V]) collect(owed debt) error {
	if owed.state {
		f.setBlind(true)
	}
	if slices.ContainsFunc(owed.deletions, func(name types.NamespacedName) bool { _, kept := f.store.items[name]; return kept }) {
		return errOutdated
	}
	return nil
}

// postponeProbe is called when we have heard from the server. With no List, the probe
// is a new watch, which tells us something only on a real server.
func (f *follower[T, V]) postponeProbe() {
	if !f.source.Quiet && (f.source.List != nil || f.source.isReal()) {
		f.probeAt = f.source.Clock.Now().Add(minSilence + rand.N(silenceSpread))
	}
}

// probeSilence finds out whether a silent watch has missed anything. It returns an
// event if one came meanwhile, which shows that the watch works.
func (f *follower[T, V]) probeSilence(ctx context.Context, w *watcher[T]) (event[T], error) {
	if f.source.List == nil || f.blind && f.streams {
		return event[T]{}, errOutdated // a new watch that begins with the objects is the best test
	}
	if f.blind && f.source.isReal() && len(f.store.items) > 0 {
		f.blind = !watchesDeliver(ctx, f.source)
		return event[T]{}, errOutdated
	}
	found, failure := f.lister.probe(ctx, f.version, untilADifference)
	if e, err := w.poll(); !errors.Is(err, errSilent) || ctx.Err() != nil {
		return e, err
	}
	switch {
	case failure != nil:
		f.version = ""
		return event[T]{}, failure
	case found.differs():
		f.setBlind(true)
		return event[T]{}, errOutdated
	case found.rewritten: // nothing is missed yet, but this watch would miss the next change
		return event[T]{}, errOutdated
	}
	f.setBlind(false)
	f.postponeProbe()
	return event[T]{}, nil
}
