package fleet_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestAFleetIsRightAfterEveryFault(t *testing.T) {
	f := newFleet(t)
	f.agent = startAgent(t, f.traffic.proxy, f.conditions.nodes[0], t.TempDir())
	started := time.Now()
	f.conditions.start(t)
	f.kills.start(t)
	f.objects.start(t)
	t.Logf("start\n%v", f.settle(t, "the start", started))

	var last recovery
	for _, fault := range f.faults(t) {
		last = f.suffer(t, fault)
	}
	f.wantSpreadOut(t, last)
	f.restoreEtcd(t)
	f.silenceWatches(t)
	f.kills.wantNoneTwiceOrInvented(t)
	t.Logf("%d condition values, %d changes of objects, %d kills: %d reported, and the rest overwritten unseen",
		f.conditions.changes, f.objects.changes, len(f.kills.injected), len(f.kills.reported))
}

// A fleet is every component, and all reach the API server through one proxy.
// The test's own reads and writes go round it.
type fleet struct {
	traffic    *traffic
	conditions *conditions
	kills      *kills
	objects    *objects
	agent      agent // on the first Node
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	user := cluster.User(t,
		allow("nodes", "get", "list", "watch"), allow("nodes/status", "patch"),
		allow("pods", "list", "watch"), allow("events", "list", "watch", "create"),
		allow("configmaps", "list", "watch", "patch"))
	tr := &traffic{proxy: testbed.NewProxy(t, user), missing: map[string]int{}}
	nodes := make([]string, *size)
	for i := range nodes {
		nodes[i] = testbed.Name("node")
	}
	return &fleet{traffic: tr, conditions: newConditions(t, tr, nodes), kills: newKills(t, tr, nodes), objects: newObjects(t, tr, nodes)}
}

// suffer changes everything during a fault, and then waits until all is right.
// So no later change can cover up for one that was lost.
func (f *fleet) suffer(t *testing.T, fault fault) recovery {
	t.Helper()
	time.Sleep(time.Second) // clients count a shorter watch as a failure
	began := time.Now()
	stopChurn := f.churn(t)
	end := fault.begin()
	f.conditions.changeAll(t)
	time.Sleep(fault.lasts)
	testbed.Check(t, poll(t.Context(), func(context.Context) error { return f.checkHit(fault, began) }))
	ended := time.Now()
	end()
	time.Sleep(250 * time.Millisecond) // some changes race with the recovery
	stopChurn()

	r := f.settle(t, fault.name, ended)
	during := f.traffic.between(began, ended)
	t.Logf("%s for %.1fs: %d requests, peak %d/s\n%v", fault.name, ended.Sub(began).Seconds(), len(during), peak(during), r)
	return r
}

// churn changes conditions, kills containers and changes objects, until stop.
func (f *fleet) churn(t *testing.T) (stop func()) {
	t.Helper()
	every := func(period time.Duration, change func(context.Context) error) (stop func()) {
		return testbed.Go(t, func(ctx context.Context) error {
			for ; ctx.Err() == nil; time.Sleep(period) {
				// A write that is cancelled may or may not have been stored.
				if err := change(context.WithoutCancel(ctx)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	stopConditions := every(min(20*time.Second/time.Duration(*size), 100*time.Millisecond), f.conditions.change)
	stopKills := every(100*time.Millisecond, f.kills.change)
	stopObjects := every(100*time.Millisecond, f.objects.change)
	return func() { stopConditions(); stopKills(); stopObjects() }
}

func (f *fleet) checkHit(fault fault, began time.Time) error {
	hit := map[string]bool{}
	for _, r := range f.traffic.between(began, time.Now()) {
		hit[r.client] = hit[r.client] || fault.hit(r)
	}
	for _, client := range fault.victims {
		if !hit[client] {
			return fmt.Errorf("the fault %q has not hit %s", fault.name, client)
		}
	}
	return nil
}

// wantSpreadOut judges the return from an outage. A fleet in step would send two
// requests for each Node in one second.
func (f *fleet) wantSpreadOut(t *testing.T, r recovery) {
	t.Helper()
	const capsReached, window = 90 * time.Second, 40 * time.Second
	if outageTime() < capsReached {
		t.Logf("the spread is judged only with -outage=%v or more, when backoffs are at their caps", capsReached)
		return
	}
	t.Logf("in the outage's last %v: %.0f requests/s", window, float64(len(f.traffic.between(r.from.Add(-window), r.from)))/window.Seconds())
	if got, most := peak(r.ofManagers()), 20+*size/5; got > most {
		t.Errorf("the managers peaked at %d requests/s after the outage, want at most %d", got, most)
	}
}
