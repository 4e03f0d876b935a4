// Package oomcase holds what the unit tests, end-to-end tests and benchmarks of
// package oom share: the recorded cases, and pods and Events made to order.
package oomcase

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/oom"
)

// A Case is one file of oom/testdata/cases, whose README gives the format.
type Case struct {
	Steps []Step
	Want  []oom.Record
}

// A Step carries a Pod or an Event.
type Step struct {
	Op    string
	Pod   *corev1.Pod
	Event *corev1.Event
}

// Listed reports whether the step belongs to the initial list.
func (s Step) Listed() bool { return s.Op == "list" || s.Op == "list-event" }

// Each runs test on every case in dir, as a subtest.
func Each(t *testing.T, dir string, test func(*testing.T, Case)) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases in %s: %v", dir, err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".json"), func(t *testing.T) {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var c Case
			if err := json.Unmarshal(data, &c); err != nil {
				t.Fatal(err)
			}
			test(t, c)
		})
	}
}

// Check fails the test unless got is what the case wants, in any order.
func (c Case) Check(t *testing.T, got []oom.Record) {
	t.Helper()
	if diff := cmp.Diff(describe(c.Want), describe(got)); diff != "" {
		t.Errorf("records (-want +got):\n%s", diff)
	}
}

// describe keeps the fields that the cases state.
func describe(records []oom.Record) []string {
	var lines []string
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s %s/%s/%s at %v: request %d, limit %d, usage %d",
			r.Kind, r.Namespace, r.Pod, r.Container, r.Time, r.RequestBytes, r.LimitBytes, r.UsageBytes))
	}
	slices.Sort(lines)
	return lines
}
