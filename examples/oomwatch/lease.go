package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/nodekit/nodekit/examples/internal/leader"
)

// overlap covers the time that a kill takes to reach a leader, and skew between clocks.
const overlap = 5 * time.Minute

// A lock is a Lease that remembers when another replica last renewed it.
type lock struct {
	resourcelock.Interface
	renewed atomic.Pointer[time.Time]
}

func newLock(ctx context.Context, config *rest.Config, lease string) (*lock, error) {
	namespace, name, _ := strings.Cut(lease, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("-lease is %q: it must be a namespace/name", lease)
	}
	plain, err := leader.NewLock(ctx, config, namespace, name)
	if err != nil {
		return nil, fmt.Errorf("-lease: %w", err)
	}
	return &lock{Interface: plain}, nil
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil && record.HolderIdentity != l.Identity() && !record.RenewTime.IsZero() {
		l.renewed.Store(new(record.RenewTime.Time))
	}
	return record, raw, err
}

// resumeFrom returns where the last leader left off, or since if that is earlier.
func (l *lock) resumeFrom(since time.Time) time.Time {
	if renewed := l.renewed.Load(); renewed != nil && renewed.Add(-overlap).Before(since) {
		return renewed.Add(-overlap)
	}
	return since
}
