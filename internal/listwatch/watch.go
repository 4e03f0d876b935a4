package listwatch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodekit/nodekit/clock"
)

// minLifetime is half the longest time that we ask the server to keep a watch.
const minLifetime = 5 * time.Minute

// watch follows one watch to its end and returns how long it was open.
func (f *follower[T, V]) watch(ctx context.Context) (lasted time.Duration, err error) {
	// Only the request gets the deadline. A real watch that has hung ends with
	// it; a fake one ignores it, and so survives a test's long steps.
	lifetime := minLifetime + rand.N(minLifetime)
	request, cancel := clock.WithTimeout(ctx, f.Clock, lifetime+requestTimeout)
	defer cancel()
	watcher, err := f.open(request, cancel, lifetime)
	if err != nil {
		return 0, fmt.Errorf("watch: %w", err)
	}
	defer watcher.Stop()
	opened := f.Clock.Now()
	f.report(nil)

	for {
		select {
		case <-ctx.Done():
			return f.Clock.Since(opened), nil
		case event, ok := <-watcher.ResultChan():
			if !ok {
				return f.Clock.Since(opened), nil
			}
			switch err := f.apply(event); {
			case err == nil:
			case apierrors.IsInternalError(err) && request.Err() != nil: // client-go's word for our own deadline
				return f.Clock.Since(opened), nil
			default:
				return f.Clock.Since(opened), fmt.Errorf("watch: %w", err)
			}
		}
	}
}

var errNoConnection = errors.New("the connection was dropped or timed out")

// open starts a watch, and calls abort if the server does not answer in time.
func (f *follower[T, V]) open(request context.Context, abort func(), lifetime time.Duration) (watch.Interface, error) {
	opening, cancel := clock.WithTimeout(context.WithoutCancel(request), f.Clock, requestTimeout)
	defer cancel()
	defer context.AfterFunc(opening, abort)()

	opts := f.options()
	opts.ResourceVersion = f.resourceVersion
	opts.AllowWatchBookmarks = true
	opts.TimeoutSeconds = new(int64(lifetime.Seconds()))
	watcher, err := f.Watch(request, opts)
	if reflect.TypeOf(watcher) == reflect.TypeOf(watch.NewEmptyWatch()) {
		// A typed client hides a dropped connection or a timeout behind this.
		watcher, err = nil, errNoConnection
	}
	if err != nil && opening.Err() != nil {
		return nil, fmt.Errorf("no answer in %v: %w", requestTimeout, opening.Err())
	}
	return watcher, err
}

func (f *follower[T, V]) apply(event watch.Event) error {
	if event.Type == watch.Error {
		return apierrors.FromObject(event.Object)
	}
	obj, err := cast[T](event.Object)
	if err != nil {
		return err
	}
	// The fake clientset gives objects none, so there the next attempt lists.
	f.resourceVersion = obj.GetResourceVersion()
	if event.Type == watch.Deleted {
		f.remove(obj)
	} else if event.Type != watch.Bookmark {
		f.see(obj)
	}
	return nil
}
