// Package informer adds event handlers to the caller's informers, and says how well
// those are.
package informer

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// An Informer is what client-go's shared informers, controller-runtime's and
// nodekit.Watch have in common.
type Informer interface {
	AddEventHandlerWithOptions(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// A HealthHandler is an event handler that also hears of each failure and recovery
// of a nodekit.Watch, in order with the events.
type HealthHandler interface{ OnHealth(error) }

// ErrStopped says that an informer will deliver nothing more.
var ErrStopped = errors.New("the informer has stopped")

// Err returns what an informer says is wrong with it. Of one that has no Err method
// we can know only whether it has stopped. This calls the user's code: hold no lock.
func Err(informer Informer) error {
	if checked, ok := informer.(interface{ Err() error }); ok {
		return checked.Err()
	}
	if stoppable, ok := informer.(interface{ IsStopped() bool }); ok && stoppable.IsStopped() {
		return ErrStopped
	}
	return nil
}

// A Subscription is a handler while it is added to an informer.
type Subscription struct {
	informer     Informer
	registration cache.ResourceEventHandlerRegistration
}

// Subscribe adds handler to informer, with the logger of ctx.
func Subscribe(ctx context.Context, informer Informer, handler cache.ResourceEventHandler) (*Subscription, error) {
	registration, err := informer.AddEventHandlerWithOptions(handler, cache.HandlerOptions{Logger: new(klog.FromContext(ctx))})
	if err != nil {
		return nil, fmt.Errorf("adding an event handler: %w", err)
	}
	return &Subscription{informer, registration}, nil
}

// Synced is done when the handler has had the informer's initial list.
func (s *Subscription) Synced() cache.DoneChecker { return s.registration.HasSyncedChecker() }

// Err is the package's Err for the informer.
func (s *Subscription) Err() error { return Err(s.informer) }

// Close removes the handler and, if the informer allows, waits for its last call.
func (s *Subscription) Close() error {
	if err := s.informer.RemoveEventHandler(s.registration); err != nil {
		return fmt.Errorf("removing an event handler: %w", err)
	}
	// cache.ShutDownEventHandler does the same, but takes only client-go's informers.
	if handler, ok := s.registration.(interface{ ShutdownChan() <-chan struct{} }); ok {
		<-handler.ShutdownChan()
	}
	return nil
}
