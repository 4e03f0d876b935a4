package workqueuectl_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/workqueuectl"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

// configMaps writes the ConfigMaps of one namespace. Each has a label "state".
type configMaps struct {
	t         *testing.T
	namespace string
}

func newConfigMaps(t *testing.T) configMaps {
	t.Helper()
	return configMaps{t, cluster.Namespace(t)}
}

func configMap(name, state string) *corev1.ConfigMap {
	return &corev1.ConfigMap{Name: name, Labels: map[string]string{"state": state}}
}

func (c configMaps) create(obj *corev1.ConfigMap) {
	c.t.Helper()
	_, err := cluster.Client.CoreV1().ConfigMaps(c.namespace).Create(c.t.Context(), obj, metav1.CreateOptions{})
	testbed.Check(c.t, err)
}

func (c configMaps) update(obj *corev1.ConfigMap) {
	c.t.Helper()
	_, err := cluster.Client.CoreV1().ConfigMaps(c.namespace).Update(c.t.Context(), obj, metav1.UpdateOptions{})
	testbed.Check(c.t, err)
}

func (c configMaps) delete(name string) {
	c.t.Helper()
	testbed.Check(c.t, cluster.Client.CoreV1().ConfigMaps(c.namespace).Delete(c.t.Context(), name, metav1.DeleteOptions{}))
}

// calls records what a handler was told of each name.
type calls struct {
	mu     sync.Mutex
	byName map[string][]string
}

func newCalls() *calls { return &calls{byName: map[string][]string{}} }

// note returns how often name has had this call.
func (c *calls) note(name, call string) (times int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byName[name] = append(c.byName[name], call)
	return len(c.byName[name]) - slices.Index(c.byName[name], call)
}

func (c *calls) await(t *testing.T, name string, want ...string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if got := c.byName[name]; !slices.Equal(got, want) {
			return fmt.Errorf("%s: got %q, want %q", name, got, want)
		}
		return nil
	})
}

func runInformer(t *testing.T, informer cache.SharedInformer) (stop func()) {
	t.Helper()
	return testbed.Go(t, func(ctx context.Context) error {
		informer.RunWithContext(ctx)
		return nil
	})
}

func awaitSync[K comparable](t *testing.T, c *workqueuectl.Controller[K]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	if !cache.WaitForCacheSync(ctx.Done(), c.HasSynced) {
		t.Fatal("the controller did not sync")
	}
}

func awaitMetric(t *testing.T, url, want string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		text, err := testbed.Get(t, url)
		if err == nil && !strings.Contains(text, want) {
			err = fmt.Errorf("no %q in:\n%s", want, text)
		}
		return err
	})
}
