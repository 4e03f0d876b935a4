// Package condition_test times the calls that a checker makes. What needs an API
// server is in internal/e2e/condition.
//
// The peer is what an agent gets from apimachinery: its helpers for a slice of
// conditions, behind a mutex.
package condition_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

const message = "the file system is mounted and can be written"

var statuses = [2]corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue}

type guardedSlice struct {
	mu         sync.Mutex
	conditions []metav1.Condition
}

func (g *guardedSlice) set(typ corev1.NodeConditionType, status corev1.ConditionStatus) {
	g.mu.Lock()
	defer g.mu.Unlock()
	meta.SetStatusCondition(&g.conditions, metav1.Condition{Type: string(typ), Status: metav1.ConditionStatus(status), Reason: "Checked", Message: message})
}

func (g *guardedSlice) get(typ corev1.NodeConditionType) metav1.Condition {
	g.mu.Lock()
	defer g.mu.Unlock()
	return *meta.FindStatusCondition(g.conditions, string(typ))
}

func (g *guardedSlice) list() []metav1.Condition {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.conditions)
}

func report(typ corev1.NodeConditionType, status corev1.ConditionStatus) condition.Condition {
	return condition.Condition{Type: typ, Status: status, Reason: "Checked", Message: message}
}

// running returns a Manager that has stored these types.
func running(b *testing.B, types []corev1.NodeConditionType) *condition.Manager {
	b.Helper()
	client := fake.NewClientset(&corev1.Node{Name: "node"})
	m, err := condition.New(client.CoreV1().Nodes(), "node", condition.Options{})
	testkit.Check(b, err)
	for _, typ := range types {
		testkit.Check(b, m.Set(report(typ, statuses[0])))
	}
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error)
	go func() { done <- m.Run(ctx) }()
	b.Cleanup(func() {
		cancel()
		testkit.Check(b, <-done)
	})
	testkit.Check(b, m.Flush(ctx))
	return m
}

// A call gets each type in turn, with a status that changes from round to round.
type call[T any] func(holder T, typ corev1.NodeConditionType, status corev1.ConditionStatus) error

func compare(b *testing.B, ours call[*condition.Manager], peer call[*guardedSlice]) {
	b.Helper()
	for _, size := range []int{10, 100} {
		types := make([]corev1.NodeConditionType, size)
		for i := range types {
			types[i] = corev1.NodeConditionType(fmt.Sprint("DeviceProblem", i))
		}
		b.Run(fmt.Sprintf("types=%d/impl=nodekit", size), func(b *testing.B) { loop(b, running(b, types), types, ours) })
		if peer == nil {
			continue
		}
		b.Run(fmt.Sprintf("types=%d/impl=apimachinery", size), func(b *testing.B) {
			var g guardedSlice
			for _, typ := range types {
				g.set(typ, statuses[0])
			}
			loop(b, &g, types, peer)
		})
	}
}

func loop[T any](b *testing.B, holder T, types []corev1.NodeConditionType, do call[T]) {
	b.Helper()
	for i, round := 0, 1; b.Loop(); {
		if err := do(holder, types[i], statuses[round%2]); err != nil {
			b.Fatal(err)
		}
		if i++; i == len(types) {
			i, round = 0, round+1
		}
	}
}

type (
	manager = *condition.Manager
	typ     = corev1.NodeConditionType
	status  = corev1.ConditionStatus
)

func BenchmarkConditionSetIdentical(b *testing.B) {
	compare(b,
		func(m manager, t typ, _ status) error { return m.Set(report(t, statuses[0])) },
		func(g *guardedSlice, t typ, _ status) error { g.set(t, statuses[0]); return nil })
}

func BenchmarkConditionSetChanged(b *testing.B) {
	compare(b,
		func(m manager, t typ, s status) error { return m.Set(report(t, s)) },
		func(g *guardedSlice, t typ, s status) error { g.set(t, s); return nil })
}

func BenchmarkConditionGet(b *testing.B) {
	compare(b,
		func(m manager, t typ, _ status) error { m.Get(t); return nil },
		func(g *guardedSlice, t typ, _ status) error { g.get(t); return nil })
}

// These keep the compiler from dropping a copy that nobody reads.
var (
	listed     []condition.Condition
	peerListed []metav1.Condition
)

func BenchmarkConditionList(b *testing.B) {
	compare(b,
		func(m manager, _ typ, _ status) error { listed = m.List(); return nil },
		func(g *guardedSlice, _ typ, _ status) error { peerListed = g.list(); return nil })
}

func BenchmarkConditionRenewTTL(b *testing.B) {
	compare(b, func(m manager, t typ, _ status) error {
		c := report(t, statuses[0])
		c.TTL = time.Minute
		return m.Set(c)
	}, nil)
}
