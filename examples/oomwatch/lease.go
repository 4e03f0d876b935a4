package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
)

const (
	// overlap covers the time that a kill takes to reach a leader, and skew between clocks.
	overlap = 5 * time.Minute
	// leaseTimeout is for one request: half the time that a renewal has.
	leaseTimeout = 5 * time.Second
)

// A lock is a Lease that remembers when another replica last renewed it.
type lock struct {
	resourcelock.LeaseLock
	renewed atomic.Pointer[time.Time]
}

func newLock(config *rest.Config, lease string) (*lock, error) {
	namespace, name, _ := strings.Cut(lease, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("-lease is %q: it must be a namespace/name", lease)
	}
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
	return &lock{LeaseLock: resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()},
	}}, nil
}

// check makes a missing permission an error, and not an election that never ends.
func (l *lock) check(ctx context.Context) error {
	_, _, err := l.Get(ctx)
	if apierrors.IsNotFound(err) {
		err = l.Create(ctx, resourcelock.LeaderElectionRecord{LeaseDurationSeconds: 1})
	}
	if err == nil || apierrors.IsAlreadyExists(err) || ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("-lease: %w", err)
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.LeaseLock.Get(ctx)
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

// lead waits for the Lease, and runs work until ctx ends or the Lease is lost.
// It releases the Lease only after work has returned. client-go's ReleaseOnCancel
// cannot do that: it releases before it cancels the leader's context.
func lead(ctx context.Context, lock resourcelock.Interface, work func(context.Context) error) error {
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
