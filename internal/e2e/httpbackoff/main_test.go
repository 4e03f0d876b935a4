// Package httpbackoff_test runs Wrap, with its default options, on a real API server.
package httpbackoff_test

import (
	"context"
	"net/url"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

const (
	// After eight failures, the default delay is from 10.2 to 12.8 s. A request that
	// takes less than half of that was not held, however busy the machine is.
	failures = 8
	notHeld  = 5 * time.Second
)

// A client is wrapped, and has a namespace of its own.
type client struct {
	*kubernetes.Clientset
	t         *testing.T
	hosts     *httpbackoff.Hosts
	server    string
	namespace string
}

func newClient(t *testing.T, config *rest.Config) client {
	t.Helper()
	hosts, err := httpbackoff.New(httpbackoff.Options{})
	testbed.Check(t, err)
	config = rest.CopyConfig(config)
	config.Wrap(hosts.Wrap)
	return client{testbed.NewClient(t, config), t, hosts, config.Host, cluster.Namespace(t)}
}

// failRepeatedly makes a request that must fail in the expected way each time.
func (c client) failRepeatedly(request func(context.Context) error, expected func(error) bool) {
	c.t.Helper()
	for range failures {
		if err := request(c.t.Context()); !expected(err) {
			c.t.Fatalf("got %v", err)
		}
	}
}

// expectHeld checks that a request is still waiting in the wrapper after a while.
func (c client) expectHeld(request func(context.Context) error) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Second/2)
	defer cancel()
	if err := request(ctx); ctx.Err() == nil || err == nil || !strings.Contains(err.Error(), "backing off") {
		c.t.Errorf("got %v, want the request to be held", err)
	}
}

func (c client) hostDelay() time.Duration {
	c.t.Helper()
	u, err := url.Parse(c.server)
	testbed.Check(c.t, err)
	return c.hosts.CalculateBackoffWithContext(c.t.Context(), u)
}

// expectOthersUnharmed checks a read, a write, and the final flush of a condition.
func (c client) expectOthersUnharmed() {
	c.t.Helper()
	if delay := c.hostDelay(); delay != 0 {
		c.t.Errorf("the whole host is delayed by %v", delay)
	}
	ctx, began := c.t.Context(), time.Now()
	testbed.Check(c.t, c.listPods(ctx))
	node, err := c.CoreV1().Nodes().Create(ctx, &corev1.Node{Name: testbed.Name("node")}, metav1.CreateOptions{})
	testbed.Check(c.t, err)

	conditions, err := condition.New(c.CoreV1().Nodes(), node.Name, condition.Options{})
	testbed.Check(c.t, err)
	testbed.Check(c.t, conditions.Set(condition.Condition{Type: "Draining", Status: corev1.ConditionTrue, Reason: "Asked"}))
	testbed.Go(c.t, conditions.Run)()
	took := time.Since(began)
	node, err = cluster.Client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	testbed.Check(c.t, err)
	if len(node.Status.Conditions) != 1 || took > notHeld {
		c.t.Errorf("after %v the Node has the conditions %v", took, node.Status.Conditions)
	}
	c.t.Logf("a list, a create and a final flush took %v", took)
}

func (c client) listPods(ctx context.Context) error {
	_, err := c.CoreV1().Pods(c.namespace).List(ctx, metav1.ListOptions{})
	return err
}

func (c client) listSecrets(ctx context.Context) error {
	_, err := c.CoreV1().Secrets(c.namespace).List(ctx, metav1.ListOptions{})
	return err
}
