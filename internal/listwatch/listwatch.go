// Package listwatch follows one kind of API object: it lists, watches, and
// starts again after any failure.
//
// It stands in for an informer where the library runs its own. It keeps only
// what its caller wants of each object, holds one page of a list at a time,
// waits on the caller's clock, hands errors to the caller instead of logging
// them, and uses a single goroutine. It needs nothing that client-go's fake
// clientset lacks, but the fake replays no deletion between a list and its
// watch: a test that deletes must first wait for Health(nil).
package listwatch

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodekit/nodekit/clock"
)

// An Object is a pointer to an API type, such as *corev1.Pod.
type Object interface {
	runtime.Object
	metav1.Object
}

// A ListFunc lists one page. See [Lister].
type ListFunc func(context.Context, metav1.ListOptions) (runtime.Object, error)

// Lister adapts a typed client's List method.
func Lister[L runtime.Object](list func(context.Context, metav1.ListOptions) (L, error)) ListFunc {
	return func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return list(ctx, opts) }
}

// A Source says which objects of type T to follow.
type Source[T Object] struct {
	Clock clock.Clock
	// List may be nil, for a caller that has permission only to watch. Each watch
	// then begins with the objects that exist, nothing counts as initial, and a
	// deletion between two watches is not seen.
	List  ListFunc
	Watch func(context.Context, metav1.ListOptions) (watch.Interface, error)

	FieldSelector string
	// Matches repeats FieldSelector, which the fake clientset ignores. Nil: all.
	Matches func(T) bool
	// Labels is nil for all.
	Labels labels.Selector
}

// A Handler folds the versions of each object into a V, which is all that is
// kept of it. Calls come one at a time from Run's goroutine. Nil funcs are
// skipped, except Update.
type Handler[T Object, V any] struct {
	// Update gets each version, and what it returned for the last one with that
	// namespace and name, or the zero V. A version can repeat, and the UID can
	// differ from the last. initial is true until the first list is complete.
	// Update must not change obj, and keeping any pointer into it keeps its page.
	Update func(kept V, obj T, initial bool) V
	// Delete gets the object's final state, or nil if a new list lacks it.
	Delete func(kept V, final T)
	// Listed is called after each complete list.
	Listed func()
	// Health gets each failure, which is then retried, and nil each time a watch
	// is established. The errors work with apierrors.IsForbidden and its kin.
	Health func(error)
}

// requestTimeout bounds one page of a list, and the opening of a watch.
const requestTimeout = time.Minute

// Run follows source until ctx ends.
func Run[T Object, V any](ctx context.Context, source Source[T], handler Handler[T, V]) {
	f := &follower[T, V]{Source: source, handler: handler, pageSize: firstPageSize}
	var pace pacer
	for ctx.Err() == nil {
		resumed := f.resourceVersion != ""
		lasted, err := f.attempt(ctx)
		if f.List == nil || isExpired(err) {
			f.resourceVersion = ""
		}
		if delay := pace.next(resumed, lasted, err); delay > 0 && ctx.Err() == nil {
			retryAt := f.Clock.Now().Add(delay) // before a test that hears of the failure steps the clock
			f.report(cmp.Or(err, errEndsAtOnce))
			if clock.SleepUntil(ctx, f.Clock, retryAt) != nil {
				return
			}
		}
	}
}

var errEndsAtOnce = errors.New("watch: the server keeps ending it at once")

type follower[T Object, V any] struct {
	Source[T]
	store[T, V]
	pageSize        int64
	resourceVersion string // where the next watch resumes; empty if it cannot
}

// attempt lists if it must, then watches, and returns how long the watch lasted.
func (f *follower[T, V]) attempt(ctx context.Context) (lasted time.Duration, err error) {
	if f.List != nil && f.resourceVersion == "" {
		if err := f.list(ctx); err != nil {
			return 0, err
		}
	}
	return f.watch(ctx)
}

func (f *follower[T, V]) options() metav1.ListOptions {
	opts := metav1.ListOptions{FieldSelector: f.FieldSelector}
	if f.Labels != nil {
		opts.LabelSelector = f.Labels.String()
	}
	return opts
}

// see takes one version. An object that has left the selection counts as deleted.
func (f *follower[T, V]) see(obj T) {
	if f.selects(obj) {
		f.put(obj)
	} else {
		f.remove(obj)
	}
}

func (f *follower[T, V]) selects(obj T) bool {
	return (f.Matches == nil || f.Matches(obj)) && (f.Labels == nil || f.Labels.Matches(labels.Set(obj.GetLabels())))
}

func (f *follower[T, V]) report(err error) {
	if f.handler.Health != nil {
		f.handler.Health(err)
	}
}

// isExpired reports whether the server cannot serve our resource version: it is
// too old, or too new for a server that was restored from a backup.
func isExpired(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) ||
		apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge)
}
