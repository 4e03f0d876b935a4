package ipmetrics_test

import (
	"context"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/ipmetrics"
)

func TestFreeReachesZeroJustWhenThePluginRefuses(t *testing.T) {
	for name, r := range map[string]testbed.Range{
		"IPv4 subnet":           {Subnet: "10.244.0.0/27"},
		"smallest subnet":       {Subnet: "10.244.0.0/30"},
		"IPv6 subnet":           {Subnet: "fd00::/124"},
		"range":                 {Subnet: "10.244.0.0/24", Start: "10.244.0.10", End: "10.244.0.15"},
		"range with a gateway":  {Subnet: "10.244.0.0/24", Start: "10.244.0.10", End: "10.244.0.15", Gateway: "10.244.0.12"},
		"range of every number": {Subnet: "10.244.0.0/29", Start: "10.244.0.0", End: "10.244.0.7"},
	} {
		t.Run(name, func(t *testing.T) {
			network := testbed.NewNetwork(t, filepath.Join(t.TempDir(), "not-yet-made"), "pods", r)
			collector := start(t, network, ipmetrics.Options{Ranges: rangesOf(r)})
			for used := uint64(0); ; used++ {
				s := await(t, collector, func(s ipmetrics.Snapshot) bool { return s.IPv4.Used+s.IPv6.Used == used })
				full := is(s.IPv4.Free, 0) || is(s.IPv6.Free, 0)
				_, err := network.Add(t.Context(), fmt.Sprint("pod-", used), "eth0")
				if refused := err != nil && strings.Contains(err.Error(), "no IP addresses available"); refused != full {
					t.Fatalf("the plugin gave %v, while the figures were %+v", err, s)
				}
				if full {
					return
				}
				testbed.Check(t, err)
			}
		})
	}
}

func TestAReleasedAddressOfAFullRangeIsTimedUntilItsReuse(t *testing.T) {
	network := testbed.NewNetwork(t, t.TempDir(), "pods", testbed.Range{Subnet: "10.244.0.0/30"})
	clock := clocktest.NewFake(time.Now())
	add(t, network, "first", "eth0")
	collector := start(t, network, ipmetrics.Options{Clock: clock})
	testbed.Check(t, network.Del(t.Context(), "first", "eth0"))
	await(t, collector, func(s ipmetrics.Snapshot) bool { return s.IPv4.Used == 0 })
	clock.Step(42 * time.Second)
	add(t, network, "second", "eth0")
	await(t, collector, func(s ipmetrics.Snapshot) bool { return s.IPv4.Reuse.Min == 42*time.Second })
}

func TestDualStackOwnersAreCountedByInterface(t *testing.T) {
	dataDir, clock := t.TempDir(), clocktest.NewFake(time.Now())
	network := testbed.NewNetwork(t, dataDir, "pods", dualStack...)
	collector := start(t, network, ipmetrics.Options{Clock: clock, Ranges: rangesOf(dualStack...)})
	add(t, network, "a", "eth0")
	add(t, network, "a", "net1")
	await(t, collector, func(s ipmetrics.Snapshot) bool { return s.DualStackOwners == 2 })
	clock.Step(time.Minute)
	if s := collector.Snapshot(); faults(s) != 0 || !is(s.IPv4.Free, 251) || !is(s.IPv6.Free, math.MaxUint64-3) {
		t.Errorf("the figures are %+v", s)
	}

	// A pod from before the network had IPv6.
	add(t, testbed.NewNetwork(t, dataDir, "pods", dualStack[0]), "old", "eth0")
	await(t, collector, func(s ipmetrics.Snapshot) bool {
		clock.Step(time.Minute)
		return s.IPv6.OwnersWithout == 1 && faults(s) == 1
	})
}

func TestConcurrentChurnIsCountedExactlyAndShowsNoFault(t *testing.T) {
	const workers, cycles = 6, 25
	ranges := []testbed.Range{{Subnet: "10.244.0.0/28"}, {Subnet: "fd00::/124"}}
	network := testbed.NewNetwork(t, t.TempDir(), "pods", ranges...)
	add(t, network, "resident", "eth0")
	collector := start(t, network, ipmetrics.Options{Ranges: rangesOf(ranges...)})

	churn, churning := errgroup.WithContext(t.Context())
	for worker := range workers {
		churn.Go(func() error { return addAndDelete(churning, network, worker, cycles) })
	}
	done := make(chan error, 1)
	go func() { done <- churn.Wait() }()
	for ticks := time.Tick(2 * time.Millisecond); len(done) == 0; <-ticks {
		if s := collector.Snapshot(); faults(s) != 0 {
			t.Fatalf("the figures are %+v", s)
		}
	}
	testbed.Check(t, <-done)

	// The first use of each of the other addresses is no reuse.
	exact := func(u ipmetrics.Usage, others uint64) bool {
		return u.Used == 1 && u.Allocations == workers*cycles && u.Releases == workers*cycles && u.Reuse.Count == workers*cycles-others
	}
	await(t, collector, func(s ipmetrics.Snapshot) bool { return exact(s.IPv4, 12) && exact(s.IPv6, 13) })
}

func addAndDelete(ctx context.Context, network *testbed.Network, worker, cycles int) error {
	ctx, cancel := context.WithTimeout(ctx, testbed.Patience)
	defer cancel()
	for cycle := range cycles {
		id := fmt.Sprintf("pod-%d-%d", worker, cycle)
		if _, err := network.Add(ctx, id, "eth0"); err != nil {
			return err
		}
		if err := network.Del(ctx, id, "eth0"); err != nil {
			return err
		}
	}
	return nil
}
