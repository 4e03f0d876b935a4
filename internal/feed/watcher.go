package feed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodekit/nodekit/clock"
)

const (
	// minLifetime is half the longest time that we ask the server to keep a watch.
	minLifetime = 5 * time.Minute
	// replyTimeout is how long we wait for an event that the server owes us.
	replyTimeout = 20 * time.Second
)

var (
	errNoConnection = errors.New("the connection was dropped or timed out")
	errEnded        = errors.New("the watch has ended") // normally
	errSilent       = errors.New("the watch is silent")
)

// A watcher is one open watch.
type watcher[T Object] struct {
	events  watch.Interface
	request context.Context
	cancel  context.CancelFunc

	clock    clock.Clock
	alarm    *clock.Alarm
	alarmAt  time.Time // zero while the alarm is not set
	openedAt time.Time
}

// openWatch starts a watch. The caller must close it.
func openWatch[T Object](ctx context.Context, source *Source[T], opts metav1.ListOptions) (*watcher[T], error) {
	lifetime := minLifetime + rand.N(minLifetime)
	opts.AllowWatchBookmarks = true
	opts.TimeoutSeconds = new(int64(lifetime.Seconds()))

	// Only the request gets the deadline. A real watch that has hung ends with
	// it; a fake one ignores it, and so survives a test's long steps.
	request, cancel := clock.WithTimeout(ctx, source.Clock, lifetime+requestTimeout)
	opening, opened := clock.WithTimeout(context.WithoutCancel(ctx), source.Clock, requestTimeout)
	defer opened()
	defer context.AfterFunc(opening, cancel)()

	events, err := source.Client.Watch(request, opts)
	if reflect.TypeOf(events) == reflect.TypeOf(watch.NewEmptyWatch()) {
		err = errNoConnection // a typed client hides a dropped connection or a timeout behind this type
	}
	if err != nil && opening.Err() != nil {
		err = fmt.Errorf("no answer in %v: %w", requestTimeout, opening.Err())
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("watch: %w", err)
	}
	return &watcher[T]{
		events: events, request: request, cancel: cancel,
		clock: source.Clock, alarm: clock.NewAlarm(source.Clock), openedAt: source.Clock.Now(),
	}, nil
}

func (w *watcher[T]) close() {
	w.alarm.Stop()
	w.events.Stop()
	w.cancel()
}

// An event is a change or a bookmark.
type event[T Object] struct {
	kind watch.EventType
	obj  T
}

// next waits for an event. It returns errSilent at the deadline, unless that is zero,
// errOutdated if interrupt delivers, and errEnded at a normal end of the watch or ctx.
// An event that is waiting goes before the deadline, even one that has passed.
func (w *watcher[T]) next(ctx context.Context, deadline time.Time, interrupt <-chan struct{}) (event[T], error) {
	for {
		// Each event moves the deadline on. Moving the alarm only when it rings is cheaper.
		if !deadline.IsZero() && (w.alarmAt.IsZero() || deadline.Before(w.alarmAt)) {
			w.alarm.Set(deadline)
			w.alarmAt = deadline
		}
		select {
		case <-ctx.Done():
			return event[T]{}, errEnded
		case <-interrupt:
			return event[T]{}, errOutdated
		case raw, open := <-w.events.ResultChan():
			return w.decode(raw, open)
		case rangAt := <-w.alarm.C():
			if w.alarmAt = (time.Time{}); !deadline.IsZero() && !rangAt.Before(deadline) {
				return w.poll()
			}
		}
	}
}

// poll returns an event that is waiting, or else errSilent.
func (w *watcher[T]) poll() (event[T], error) {
	select {
	case raw, open := <-w.events.ResultChan():
		return w.decode(raw, open)
	default:
		return event[T]{}, errSilent
	}
}

func (w *watcher[T]) decode(raw watch.Event, open bool) (event[T], error) {
	if !open {
		return event[T]{}, errEnded
	}
	obj, err := cast[T](raw.Object)
	if raw.Type == watch.Error {
		if err = apierrors.FromObject(raw.Object); apierrors.IsInternalError(err) && w.request.Err() != nil {
			return event[T]{}, errEnded // this is how client-go reports our own deadline
		}
	}
	if err != nil {
		return event[T]{}, fmt.Errorf("watch: %w", err)
	}
	return event[T]{raw.Type, obj}, nil
}

// watchesDeliver tries a watch that names no version, and so begins with the objects
// that exist. It reports whether one of them came.
func watchesDeliver[T Object](ctx context.Context, source *Source[T]) bool {
	w, err := openWatch(ctx, source, source.options())
	if err != nil {
		return false
	}
	defer w.close()
	_, err = w.next(ctx, w.openedAt.Add(replyTimeout), nil)
	return err == nil
}
