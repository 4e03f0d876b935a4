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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// overlap covers the time that a kill takes to reach a leader, and skew between clocks.
const overlap = 5 * time.Minute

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

// lead waits for the Lease and runs work. It gives the Lease up only once work
// has returned, so that an orderly stop never has two replicas printing.
func lead(ctx context.Context, lock *lock, work func(context.Context) error) error {
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	var electing sync.WaitGroup
	defer electing.Wait()
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	electing.Go(func() { elector.Run(campaign) })

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		context.AfterFunc(term, stop)
		if err := work(ctx); err != nil || term.Err() == nil {
			return err
		}
		return errors.New("lost the Lease " + lock.Describe())
	}
}
