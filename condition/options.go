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

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
)

// Client is the part of CoreV1().Nodes() that a Manager uses.
type Client interface {
	Patch(ctx context.Context, name string, patchType types.PatchType, patch []byte, opts metav1.PatchOptions, subresources ...string) (*corev1.Node, error)
	Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error)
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
	// OnTransition hears each change of status, in order. old has only a Type
	// when the type is new to this Manager, and cur when it is removed.
	//
	// Run calls it from one goroutine, which holds up neither Set nor the writes,
	// and returns after the last call. If 16,384 calls are waiting, further
	// changes of a type are merged. Default: none.
	OnTransition func(old, cur Condition)
	// Registerer gets the metrics, in place of those of an earlier Manager of the
	// same Node. Default: none.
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
