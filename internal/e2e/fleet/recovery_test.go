package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// patience allows for an informer's longest backoff twice: before a watch that
// has expired, and before the list.
const patience = 2*time.Minute + testbed.Patience

// A recovery is the time from a fault's end until all is right.
type recovery struct {
	from                                       time.Time
	conditions, kills, objects, watches, agent time.Duration
	requests                                   []request
}

func (r recovery) String() string {
	kinds := map[string]int{}
	for _, request := range r.ofManagers() {
		kinds[fmt.Sprint(request.verb, " ", request.status)]++
	}
	return fmt.Sprintf("right after: conditions %.1fs, kills %.1fs, objects %.1fs, watches %.1fs, agent %.1fs\n%d requests, peak %d/s; managers alone: peak %d/s, %v",
		r.conditions.Seconds(), r.kills.Seconds(), r.objects.Seconds(), r.watches.Seconds(), r.agent.Seconds(),
		len(r.requests), peak(r.requests), peak(r.ofManagers()), kinds)
}

// ofManagers returns the requests that grow with the number of Nodes.
func (r recovery) ofManagers() []request {
	return slices.DeleteFunc(slices.Clone(r.requests), func(r request) bool {
		return r.client == observerClient || r.client == controllerClient
	})
}

// settle waits until everything is right. Nothing may change meanwhile.
func (f *fleet) settle(t *testing.T, after string, from time.Time) recovery {
	t.Helper()
	r := recovery{from: from}
	var group errgroup.Group
	checks := map[*time.Duration]func(context.Context) error{
		&r.conditions: f.conditions.check, &r.kills: f.kills.check, &r.objects: f.objects.check, &r.watches: f.traffic.checkWatches,
		&r.agent: func(ctx context.Context) error { return errors.Join(f.agent.ready(t), f.kills.checkEvent(ctx)) },
	}
	for took, check := range checks {
		group.Go(func() error {
			defer func() { *took = time.Since(from) }()
			return poll(t.Context(), check)
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatalf("after %s: %v", after, err)
	}
	r.requests = f.traffic.between(from, time.Now())
	return r
}

// poll is slower than testbed.Eventually, since a check may list every Node.
func poll(ctx context.Context, check func(context.Context) error) (last error) {
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		last = check(ctx)
		return last == nil, nil
	})
	return errors.Join(err, last)
}
