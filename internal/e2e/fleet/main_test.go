// This suite runs a fleet under faults, and measures what each component costs.
// docs/fleet.md has the method and the figures.
package fleet_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var (
	size    = flag.Int("nodes", 20, "the number of Nodes")
	outage  = flag.Duration("outage", 0, "how long the last fault lasts (default 120ms for each Node, up to 2m)")
	silence = flag.Duration("silence", 0, "for how long a gateway silences every watch, such as 3m (default: it does not)")
	idle    = flag.Duration("idle", 2*time.Second, "for how long idle CPU is measured")

	cluster testbed.Cluster
)

func TestMain(m *testing.M) {
	flag.Parse()
	klog.SetLogger(logr.Discard()) // every client would report every fault
	if *probe != "" {
		if err := runProbe(*probe, flag.Args()); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	if *size < 1 || *idle <= 0 {
		fmt.Fprintln(os.Stderr, "-nodes and -idle must be positive")
		os.Exit(2)
	}
	testbed.Main(m, &cluster)
}

func allow(resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
}

// times calls do with each number below n, a few at a time.
func times(t *testing.T, n int, do func(ctx context.Context, i int) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	testbed.Check(t, group.Wait())
}

// insist repeats a write of the test's own until the API server, which may be
// restarting, has taken it.
func insist(write func() error) error {
	deadline := time.Now().Add(testbed.Patience)
	for {
		if err := write(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}
