package oom_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const (
	mebibyte = 1 << 20
	hostile  = "a\"b'\n\x1b[31m%s%d\xff"
)

var noon = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)

func newPod(name string) *corev1.Pod { return oomcase.Pod("shop", name) }

func app(pod *corev1.Pod) *corev1.ContainerStatus { return &pod.Status.ContainerStatuses[0] }

func newObserver(tb testing.TB, opts oom.Options) *oom.Observer {
	tb.Helper()
	observer, err := oom.New(opts)
	testkit.Check(tb, err)
	return observer
}

// feed gives the versions of one object: an add after the start, then updates.
func feed[T any](observer *oom.Observer, versions ...T) {
	observer.OnAdd(versions[0], false)
	for i := 1; i < len(versions); i++ {
		observer.OnUpdate(versions[i-1], versions[i])
	}
}

// observe returns what a new observer makes of the versions of one object.
func observe[T any](tb testing.TB, versions ...T) []oom.Record {
	tb.Helper()
	observer := newObserver(tb, oom.Options{})
	feed(observer, versions...)
	return drain(observer)
}

// drain takes the pending records.
func drain(observer *oom.Observer) []oom.Record {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return slices.Collect(observer.Records(ended))
}

func only(tb testing.TB, records []oom.Record) oom.Record {
	tb.Helper()
	if len(records) != 1 {
		tb.Fatalf("got %d records, want 1: %+v", len(records), records)
	}
	return records[0]
}

func podsOf(records []oom.Record) []string {
	var names []string
	for _, record := range records {
		names = append(names, record.Pod)
	}
	return names
}

func equal[T any](tb testing.TB, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		tb.Errorf("(-want +got):\n%s", diff)
	}
}
