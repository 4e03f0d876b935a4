package workqueuectl

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/informer"
)

// An Informer is a source of events. The shared informers of client-go, the
// informers of controller-runtime's cache and nodekit.Watch satisfy it. The caller
// runs it. If it has a method Err() error, [Controller.Err] passes that on.
type Informer interface {
	AddEventHandlerWithOptions(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// A source is an informer, and how to make the handler that Run adds to it.
type source struct {
	informer   Informer
	newHandler func(*subscriptions) cache.ResourceEventHandler
}

// sourcesErr returns what the informers say is wrong with them.
func sourcesErr(sources []source) error {
	var errs []error
	for _, s := range sources {
		errs = append(errs, informer.Err(s.informer))
	}
	return errors.Join(errs...)
}

// subscriptions are a controller's event handlers while they are added.
type subscriptions struct {
	ctx    context.Context // ends with Run's, or at the first call of fail
	cancel context.CancelCauseFunc
	all    []*informer.Subscription // used only by Run's goroutine
}

// A fatalError stops the controller, as the cause of its subscriptions' context.
type fatalError struct {
	error
	// from tells our cause from one that the context inherits, which happens when
	// one controller runs inside the handler of another.
	from *subscriptions
}

func subscribe(ctx context.Context, sources []source) *subscriptions {
	s := &subscriptions{}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	for _, source := range sources {
		subscription, err := informer.Subscribe(ctx, source.informer, source.newHandler(s))
		if err != nil {
			s.fail(err)
			break
		}
		s.all = append(s.all, subscription)
	}
	return s
}

// fail stops the controller with err, unless it is stopping already.
func (s *subscriptions) fail(err error) { s.cancel(fatalError{err, s}) }

// slowSync is how long the wait for initial lists may take before it is logged.
const slowSync = 10 * time.Second

// awaitInitialLists reports whether they were all delivered before s.ctx ended.
func (s *subscriptions) awaitInitialLists(clk clock.Clock) bool {
	start, alarm := clk.Now(), clock.NewAlarm(clk)
	alarm.Set(start.Add(slowSync))
	defer alarm.Stop()
	for pending := s.all; len(pending) > 0; {
		synced := pending[0].Synced()
		select {
		case <-synced.Done():
			pending = pending[1:]
		case <-alarm.C():
			alarm.Set(clk.Now().Add(errlog.Interval))
			klog.FromContext(s.ctx).Info("Still waiting for an informer's initial list: is it running, and may it list and watch?",
				"informer", errlog.Text(synced.Name()), "after", clk.Since(start))
		case <-s.ctx.Done():
			return false
		}
	}
	return s.ctx.Err() == nil
}

// close removes the handlers, once s.ctx has ended. It returns the error given to
// fail, if there was one.
func (s *subscriptions) close() error {
	var errs []error
	if fatal, ok := errors.AsType[fatalError](context.Cause(s.ctx)); ok && fatal.from == s {
		errs = append(errs, fatal.error)
	}
	for _, subscription := range s.all {
		errs = append(errs, subscription.Close())
	}
	return errors.Join(errs...)
}
