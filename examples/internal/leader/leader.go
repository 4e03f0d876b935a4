// Package leader runs work on one replica at a time, through a Lease.
package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit"
)

const leaseTimeout = 5 * time.Second // for one request: half the time that a renewal has

// NewLock reads the Lease once, so that a wrong namespace or a missing permission
// is an error and not an election that never ends.
func NewLock(ctx context.Context, config *rest.Config, namespace, name string) (resourcelock.Interface, error) {
	config = rest.CopyConfig(config)
	config.Timeout = leaseTimeout
	client, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}
	if _, _, err = lock.Get(ctx); apierrors.IsNotFound(err) {
		err = lock.Create(ctx, resourcelock.LeaderElectionRecord{LeaseDurationSeconds: 1})
	}
	if err != nil && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil { // a signal is no failure
		return nil, fmt.Errorf("the Lease %s: %w", lock.Describe(), err)
	}
	return lock, nil
}

// Part is [Lead] as a part of a nodekit.Group. A standby is well. Once this replica
// leads, it is as well as workErr says.
func Part(name string, lock resourcelock.Interface, work func(context.Context) error, workErr func() error) nodekit.Part {
	var elected atomic.Bool
	return nodekit.Part{
		Name: name,
		Run: func(ctx context.Context) error {
			return Lead(ctx, lock, func(term context.Context) error {
				elected.Store(true)
				return work(term)
			})
		},
		Err: func() error {
			if !elected.Load() {
				return nil
			}
			return workErr()
		},
	}
}

// Lead waits for the Lease, and runs work until ctx ends or the Lease is lost.
// It releases the Lease only after work has returned. client-go's ReleaseOnCancel
// cannot do that: it releases before it cancels the leader's context.
func Lead(ctx context.Context, lock resourcelock.Interface, work func(context.Context) error) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: 15 * time.Second, RenewDeadline: 2 * leaseTimeout, RetryPeriod: 2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	// The campaign outlasts ctx, so that the Lease is renewed while work winds down.
	// These two are no nodekit.Group: a Group would let the Lease go when its time
	// to stop is up, even if work still ran.
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	var electing sync.WaitGroup
	electing.Go(func() { elector.Run(campaign) })
	defer func() {
		resign()
		electing.Wait()
		if err := release(context.WithoutCancel(ctx), lock); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot release the Lease, so it will have to expire")
		}
	}()

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		workCtx, stop := context.WithCancel(term)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		if err := work(workCtx); err != nil || ctx.Err() != nil {
			return err
		}
		return errors.New("lost the Lease " + lock.Describe())
	}
}

// release lets the next leader start at once, if the Lease is ours.
func release(ctx context.Context, lock resourcelock.Interface) error {
	record, _, err := lock.Get(ctx)
	if err != nil || record.HolderIdentity != lock.Identity() {
		return err
	}
	record.HolderIdentity = ""
	return lock.Update(ctx, *record)
}
