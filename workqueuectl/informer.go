package workqueuectl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
)

// An Informer is a source of events. The shared informers of client-go and the
// informers of controller-runtime's cache satisfy it. The caller runs it.
type Informer interface {
	AddEventHandlerWithOptions(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// A source is an informer and the handler that Run will add to it.
type source struct {
	informer Informer
	handler  func(*feed) cache.ResourceEventHandler
}

// A feed is a controller's event handlers while they are added.
type feed struct {
	ctx           context.Context // ends with Run's, or at the first fault
	cancel        context.CancelCauseFunc
	subscriptions []subscription
}

type subscription struct {
	informer     Informer
	registration cache.ResourceEventHandlerRegistration
}

// A feedError is a fault that stops the controller, as the cause of feed.ctx.
type feedError struct {
	error
	feed *feed // the cause may be inherited from a controller that runs this one
}

func subscribe(ctx context.Context, sources []source) *feed {
	f := &feed{}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	options := cache.HandlerOptions{Logger: new(klog.FromContext(ctx))}
	for _, s := range sources {
		registration, err := s.informer.AddEventHandlerWithOptions(s.handler(f), options)
		if err != nil {
			f.fail(fmt.Errorf("adding an event handler: %w", err))
			break
		}
		f.subscriptions = append(f.subscriptions, subscription{s.informer, registration})
	}
	return f
}

// fail stops the controller with err, unless it is stopping already.
func (f *feed) fail(err error) { f.cancel(feedError{err, f}) }

// The wait for initial lists is logged after this long, and whenever it has doubled.
const slowSync = 10 * time.Second

// awaitInitialLists reports whether they were all delivered before f.ctx ended.
func (f *feed) awaitInitialLists(clk clock.Clock) bool {
	alarm := clock.NewAlarm(clk)
	defer alarm.Stop()
	start, patience := clk.Now(), slowSync
	for pending := f.subscriptions; len(pending) > 0; {
		checker := pending[0].registration.HasSyncedChecker()
		alarm.Set(start.Add(patience))
		select {
		case <-checker.Done():
			pending = pending[1:]
		case <-alarm.C():
			waited := clk.Since(start)
			patience = 2 * max(waited, patience)
			klog.FromContext(f.ctx).Info("Still waiting for an informer's initial list: is it running, and may it list and watch?",
				"informer", oneLine(checker.Name()), "after", waited)
		case <-f.ctx.Done():
			return false
		}
	}
	return f.ctx.Err() == nil
}

// close removes the handlers. It returns the fault that stopped f, if one did.
func (f *feed) close() error {
	f.cancel(nil)
	var errs []error
	if fault, ok := errors.AsType[feedError](context.Cause(f.ctx)); ok && fault.feed == f {
		errs = append(errs, fault.error)
	}
	for _, s := range f.subscriptions {
		if err := s.informer.RemoveEventHandler(s.registration); err != nil {
			errs = append(errs, fmt.Errorf("removing an event handler: %w", err))
			continue
		}
		// Removal does not wait for the handler's goroutine. This is what
		// cache.ShutDownEventHandler does, but that takes no Informer of ours.
		if handler, ok := s.registration.(interface{ ShutdownChan() <-chan struct{} }); ok {
			<-handler.ShutdownChan()
		}
	}
	return errors.Join(errs...)
}
