package blind_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestEveryPartCatchesUpAfterARestoreOfEtcd(t *testing.T) {
	nodes := newNodes(t)
	restore := cluster.BackUpEtcd(t)
	for _, n := range nodes {
		n.run(clock.Real{})
	}
	for range 50 { // 300 revisions in all
		for _, n := range nodes {
			n.touch()
		}
	}
	restore()
	returned := time.Now()
	for _, n := range nodes {
		n.changeEverything()
	}
	for _, n := range nodes {
		testbed.Eventually(t, func() error {
			return errors.Join(n.checkRecords(), n.checkCondition(), n.checkAddresses(), n.problems())
		})
	}
	took := time.Since(returned)
	t.Logf("all was right %.1fs after the server's return", took.Seconds())
	if took > 45*time.Second {
		t.Error("want at most 45s")
	}
}

// fastClock returns a clock that runs five times as fast as the real one.
func fastClock(t *testing.T) clock.Clock {
	t.Helper()
	fake := clocktest.NewFake(time.Now())
	testbed.Go(t, func(ctx context.Context) error {
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			fake.Step(100 * time.Millisecond)
		}
		return nil
	})
	return fake
}

func TestBehindASilentGatewayEveryPartSaysSoAndNoneCallsAnAddressLeaked(t *testing.T) {
	nodes, fast := newNodes(t), fastClock(t)
	for _, n := range nodes {
		n.run(fast)
		n.proxy.Inject(testbed.MuteWatches)
		n.proxy.Cut()
	}
	time.Sleep(time.Second) // for the watches to reopen, so that they are what misses the changes
	for _, n := range nodes {
		n.changeEverything()
	}
	muted := fast.Now()

	for _, n := range nodes {
		testbed.Eventually(t, func() error {
			_, leaksKnown := n.addresses.Snapshot().IPv4.Leaked()
			if n.conditions.Err() == nil || n.kills.Err() == nil || n.addresses.Err() == nil || leaksKnown {
				return fmt.Errorf("shared=%t: leaks are known: %t, and the only problems are: %w", n.shared, leaksKnown, n.problems())
			}
			return errors.Join(n.checkRecords(), n.checkCondition())
		})
	}
	t.Logf("every part knew, and lists had brought the changes, %v after the gateway fell silent", fast.Since(muted))
	for ; fast.Since(muted) < 6*time.Minute; time.Sleep(100 * time.Millisecond) {
		for _, n := range nodes {
			if leaked, _ := n.addresses.Snapshot().IPv4.Leaked(); leaked > 0 || n.kills.Err() == nil {
				t.Fatalf("shared=%t: %d addresses are called leaked, and the Observer's Err is %v", n.shared, leaked, n.kills.Err())
			}
		}
	}

	for _, n := range nodes {
		n.proxy.Inject(nil) // the watches that are open stay silent
	}
	mended := fast.Now()
	for _, n := range nodes {
		testbed.Eventually(t, func() error { return errors.Join(n.problems(), n.checkRecords(), n.checkAddresses()) })
	}
	t.Logf("every part was well %v after the gateway was mended", fast.Since(mended))
}
