package leader

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/internal/testkit"
)

// A memoryLock is a Lease whose server can hang.
type memoryLock struct {
	resourcelock.LeaseLock
	mu     sync.Mutex
	record resourcelock.LeaderElectionRecord
	hung   bool
}

func (l *memoryLock) Identity() string { return "me" }

func (l *memoryLock) Get(ctx context.Context) (record *resourcelock.LeaderElectionRecord, raw []byte, err error) {
	err = l.request(ctx, func() { record = new(l.record) })
	return record, fmt.Append(nil, record), err
}

func (l *memoryLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.request(ctx, func() { l.record = record })
}

func (l *memoryLock) request(ctx context.Context, serve func()) error {
	l.mu.Lock()
	if !l.hung {
		defer l.mu.Unlock()
		serve()
		return nil
	}
	l.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	<-ctx.Done()
	return ctx.Err()
}

func TestTheLeaseIsRenewedUntilTheWorkHasReturnedAndThenReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := &memoryLock{}
		ctx, stop := context.WithTimeout(klog.NewContext(t.Context(), klog.Logger{}), time.Minute)
		defer stop()
		err := Lead(ctx, lock, func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Minute)
			record, _, err := lock.Get(ctx)
			if err == nil && (record.HolderIdentity != "me" || time.Since(record.RenewTime.Time) > 2*time.Second) {
				err = errors.New("the Lease was let go while the work wound down")
			}
			return err
		})
		if err != nil || lock.record.HolderIdentity != "" {
			t.Errorf("Lead returned %v, and left the holder %q", err, lock.record.HolderIdentity)
		}
	})
}

func TestALeaderThatCannotRenewStopsBeforeItsLeaseExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := &memoryLock{}
		err := Lead(klog.NewContext(t.Context(), klog.Logger{}), lock, func(ctx context.Context) error {
			time.Sleep(time.Minute + time.Second)
			_ = lock.request(ctx, func() { lock.hung = true })
			<-ctx.Done()
			if age := time.Since(lock.record.RenewTime.Time); age >= 15*time.Second {
				t.Errorf("the work was cancelled %v after the last renewal", age)
			}
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "lost the Lease") {
			t.Errorf("Lead returned %v", err)
		}
	})
}

func TestInAGroupAStandbyIsWellAndALeaderIsAsWellAsItsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := &memoryLock{record: resourcelock.LeaderElectionRecord{HolderIdentity: "other", LeaseDurationSeconds: 15, RenewTime: metav1.Now()}}
		work := func(ctx context.Context) error {
			<-ctx.Done()
			return nil
		}
		part := Part("work", lock, work, func() error { return errors.New("not well") })
		group, err := nodekit.NewGroup([]nodekit.Part{part}, nodekit.Options{})
		testkit.Check(t, err)
		stop := testkit.Start(klog.NewContext(t.Context(), klog.Logger{}), t, group.Run)
		synctest.Sleep(10 * time.Second)
		testkit.Check(t, group.Err())
		synctest.Sleep(20 * time.Second)
		testkit.ErrorContains(t, group.Err(), "work: not well")
		if err := stop(); err != nil || lock.record.HolderIdentity != "" {
			t.Errorf("Run returned %v, and left the holder %q", err, lock.record.HolderIdentity)
		}
	})
}
