package condition_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// A watcher sees one Node as a remediation tool would.
type watcher struct {
	watch.Interface
	tb testing.TB
}

func (n node) watch(config *rest.Config) watcher {
	n.tb.Helper()
	w, err := testbed.NewClient(n.tb, config).CoreV1().Nodes().Watch(n.tb.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + n.name})
	testbed.Check(n.tb, err)
	return watcher{w, n.tb}
}

func (w watcher) next() watch.Event {
	w.tb.Helper()
	select {
	case event, open := <-w.ResultChan():
		if open {
			return event
		}
	case <-time.After(testbed.Patience):
	}
	w.tb.Fatal("the watch shows no further event")
	return watch.Event{}
}

// until skips events up to one whose DiskFailing is as wanted.
func (w watcher) until(wanted func(corev1.NodeCondition) bool) {
	w.tb.Helper()
	for {
		if node, ok := w.next().Object.(*corev1.Node); ok && wanted(find(node, disk)) {
			return
		}
	}
}
