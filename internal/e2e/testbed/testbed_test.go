package testbed_test

import (
	"net/http"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

func TestAUserHasOnlyItsRulesThroughTheProxyAndAcrossARestart(t *testing.T) {
	user := cluster.User(t, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}})
	proxy := testbed.NewProxy(t, user)
	core := testbed.NewClient(t, proxy.Config).CoreV1()
	listNodes := func() error {
		_, err := core.Nodes().List(t.Context(), metav1.ListOptions{})
		return err
	}
	testbed.Check(t, listNodes())
	if _, err := core.Pods("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing pods: got %v, want Forbidden", err)
	}

	proxy.Inject(testbed.Answer(http.StatusInternalServerError))
	if err := listNodes(); !apierrors.IsInternalError(err) {
		t.Errorf("with a fault: got %v, want an internal error", err)
	}
	proxy.Inject(nil)

	accept := proxy.Refuse(t)
	if err := listNodes(); !utilnet.IsConnectionRefused(err) {
		t.Errorf("while refusing: got %v, want a refused connection", err)
	}
	accept()

	cluster.RestartAPIServer(t)
	testbed.Eventually(t, listNodes)
}
