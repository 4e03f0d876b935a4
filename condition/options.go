package condition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
)

// Client is the part of CoreV1().Nodes() that a Manager uses. Pass that value itself
// if you can. Behind a wrapper, client-go retries a 429 up to 10 times on its own
// before the Manager can back off.
type Client interface {
	Patch(ctx context.Context, name string, patchType types.PatchType, patch []byte, opts metav1.PatchOptions, subresources ...string) (*corev1.Node, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
}

// An Informer delivers Nodes. client-go's shared informers, controller-runtime's and
// a nodekit.Watch are Informers.
type Informer interface {
	AddEventHandlerWithOptions(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// Options configures a Manager. The zero value works.
type Options struct {
	// Clock tells the time. Default: the real one.
	Clock clock.Clock
	// Heartbeat is the average time after a write until the conditions are
	// written again, changed or not. Negative: never. Default: 5 minutes.
	Heartbeat time.Duration
	// Retry spaces the attempts after a failure. It cannot be Disabled. Default:
	// from 500 ms, doubling to one minute, with a Jitter of 0.5.
	Retry backoff.Policy
	// Informer delivers the Node, and may hold others too. The caller runs it. A
	// transform must keep the Node's name, UID, resource version and conditions.
	// Default: the Manager watches its own Node.
	Informer Informer
	// OnTransition hears each change of status, in order. For the first change of a
	// type, old is what the Node had, so that call waits until the Node has been read.
	// old has only a Type if the Node lacked the type, and cur if it is removed. A
	// call does not wait until the change is stored.
	//
	// Run makes one call at a time, which holds up neither Set nor the writes, and
	// returns after the last. A panic is logged, and later calls go on. If 16,384
	// calls are waiting, further changes of a type are merged. Default: none.
	OnTransition func(old, cur Condition)
	// Registerer gets the metrics, in place of those of an earlier Manager of the
	// same Node. It is an error if that one still runs. Default: none.
	Registerer prometheus.Registerer
}

func (o Options) withDefaults() (Options, error) {
	if o.Retry.Disabled {
		return o, errors.New("Options.Retry is Disabled: retries must back off")
	}
	o.Clock = cmp.Or[clock.Clock](o.Clock, clock.Real{})
	o.Heartbeat = cmp.Or(o.Heartbeat, 5*time.Minute)
	// At most 2 patches a minute in the end, beside the 3 attempts of the watch.
	o.Retry = o.Retry.WithDefaults(backoff.Policy{Initial: 500 * time.Millisecond, Max: time.Minute, Jitter: 0.5})
	if err := o.Retry.Validate(); err != nil {
		return o, fmt.Errorf("Options.Retry: %w", err)
	}
	return o, nil
}
