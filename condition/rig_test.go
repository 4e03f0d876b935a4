package condition_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const (
	disk    = corev1.NodeConditionType("DiskFailing")
	network = corev1.NodeConditionType("example.com/LinkDown")

	yes, no, unknown = corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown
)

var (
	longAgo = metav1.NewTime(time.Unix(500_000_000, 0))
	ready   = corev1.NodeCondition{Type: corev1.NodeReady, Status: yes, Reason: "KubeletReady", LastTransitionTime: longAgo}
)

// A rig is a Manager and its server, inside a synctest bubble. The bubble fails
// a test that leaves a goroutine behind.
type rig struct {
	*condition.Manager
	t        *testing.T
	server   *server
	registry *prometheus.Registry
	log      testkit.Logs
	heard    lines
	stop     func() error // set by run
}

// inBubble runs test with a Manager that is not running yet, and a ready Node.
func inBubble(t *testing.T, opts condition.Options, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newRig(t, opts)) })
}

func newRig(t *testing.T, opts condition.Options) *rig {
	t.Helper()
	s := &server{clock: opts.Clock}
	if s.clock == nil {
		s.clock = clock.Real{}
	}
	s.create(ready)
	r := rigOn(t, s, opts)
	r.server = s
	return r
}

func rigOn(t *testing.T, client condition.Client, opts condition.Options) *rig {
	t.Helper()
	r := &rig{t: t, registry: prometheus.NewPedanticRegistry()}
	opts.Registerer = r.registry
	if opts.OnTransition == nil {
		opts.OnTransition = func(old, cur condition.Condition) {
			_, _ = fmt.Fprintf(&r.heard, "%s %s>%s\n", cur.Type, old.Status, cur.Status)
		}
	}
	var err error
	r.Manager, err = condition.New(client, nodeName, opts)
	r.check(err)
	return r
}

func (r *rig) run() {
	r.stop = testkit.Start(r.log.Context(r.t.Context()), r.t, r.Run)
	r.t.Cleanup(func() { _ = r.stop() }) // many tests end with a broken server
	synctest.Wait()
}

// set sets a condition, and lets the Manager do all that it can at this instant.
func (r *rig) set(typ corev1.NodeConditionType, status corev1.ConditionStatus) {
	r.t.Helper()
	r.put(condition.Condition{Type: typ, Status: status})
}

func (r *rig) put(c condition.Condition) {
	r.t.Helper()
	r.check(r.Set(c))
	synctest.Wait()
}

func (r *rig) remove(typ corev1.NodeConditionType) {
	r.t.Helper()
	r.check(r.Remove(typ))
	synctest.Wait()
}

func (r *rig) flush(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	return r.Flush(ctx)
}

func (r *rig) check(err error) {
	r.t.Helper()
	testkit.Check(r.t, err)
}

// wantStored checks a status on the Node; "" stands for no such condition.
func (r *rig) wantStored(typ corev1.NodeConditionType, status corev1.ConditionStatus) {
	r.t.Helper()
	synctest.Wait()
	if got := r.server.stored(typ); got.Status != status || status == "" && got.Type != "" {
		r.t.Fatalf("the Node has %+v, want %s to be %q", got, typ, status)
	}
}

func (r *rig) wantWrites(n int) {
	r.t.Helper()
	synctest.Wait()
	if got := len(r.server.writes()); got != n {
		r.t.Fatalf("%d writes, want %d: %v", got, n, r.server.sent())
	}
}

// metric returns the sum of the series of that name, less its prefix, that have those labels.
func (r *rig) metric(name string, labels ...string) (sum float64) {
	r.t.Helper()
	found := false
	for series, value := range testkit.Metrics(r.t, r.registry) {
		lacks := func(label string) bool { return !strings.Contains(series, label) }
		if strings.HasPrefix(series, "nodekit_condition_"+name+"{") && !slices.ContainsFunc(labels, lacks) {
			sum, found = sum+value, true
		}
	}
	if !found {
		r.t.Fatalf("no metric %s with %v", name, labels)
	}
	return sum
}

func flip(i int) corev1.ConditionStatus { return [...]corev1.ConditionStatus{yes, no}[i%2] }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// busiest returns the most of the sorted times that lie less than window apart.
func busiest(times []time.Time, window time.Duration) (most int) {
	first := 0
	for last, at := range times {
		for at.Sub(times[first]) >= window {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

// wantTotalRate checks for at most 5 writes in a burst, and then one a second.
func wantTotalRate(t *testing.T, writes []time.Time) {
	t.Helper()
	for first := range writes {
		for last := first + 5; last < len(writes); last++ {
			if n, span := last-first+1, writes[last].Sub(writes[first]); n > 5+int(span/time.Second) {
				t.Fatalf("%d writes in %v", n, span)
			}
		}
	}
}

// lines collects text from several goroutines.
type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
