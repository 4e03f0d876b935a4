package testbed

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Name returns an object name that no other test uses.
func Name(prefix string) string { return prefix + "-" + rand.String(8) }

// Namespace creates a new namespace and returns its name.
func (c *Cluster) Namespace(tb testing.TB) string {
	tb.Helper()
	namespace := &corev1.Namespace{Name: Name("test")}
	_, err := c.Client.CoreV1().Namespaces().Create(tb.Context(), namespace, metav1.CreateOptions{})
	Check(tb, err)
	return namespace.Name
}

// User returns the configuration of a new user who has exactly these rules,
// across the cluster.
func (c *Cluster) User(tb testing.TB, rules ...rbacv1.PolicyRule) *rest.Config {
	tb.Helper()
	ctx, meta := tb.Context(), metav1.ObjectMeta{Name: Name("user")}
	_, err := c.Client.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, metav1.CreateOptions{})
	Check(tb, err)
	_, err = c.Client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{})
	Check(tb, err)
	_, err = c.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: meta.Name}},
	}, metav1.CreateOptions{})
	Check(tb, err)
	config := c.ServiceAccount(tb, "default", meta.Name)
	if len(rules) > 0 {
		awaitRule(tb, config, rules[0])
	}
	return config
}

// awaitRule waits for the authorizer, which learns of a new role through a cache.
func awaitRule(tb testing.TB, config *rest.Config, rule rbacv1.PolicyRule) {
	tb.Helper()
	reviews := NewClient(tb, config).AuthorizationV1().SelfSubjectRulesReviews()
	request := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: "default"}}
	Eventually(tb, func() error {
		review, err := reviews.Create(tb.Context(), request, metav1.CreateOptions{})
		if err == nil && !slices.ContainsFunc(review.Status.ResourceRules, func(granted authorizationv1.ResourceRule) bool {
			return slices.Equal(granted.Resources, rule.Resources)
		}) {
			return fmt.Errorf("no rule for %v yet", rule.Resources)
		}
		return err
	})
}

// ServiceAccount returns a configuration with a token of that ServiceAccount.
func (c *Cluster) ServiceAccount(tb testing.TB, namespace, name string) *rest.Config {
	tb.Helper()
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(tb.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	Check(tb, err)
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = token.Status.Token
	return config
}

// Kubeconfig writes config to a file and returns its path.
func Kubeconfig(tb testing.TB, config *rest.Config) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "kubeconfig")
	Check(tb, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": {
			Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}

// Apply applies a manifest, given by its path in the checkout, as kubectl does
// for a user. An unknown field or a warning fails the test.
func (c *Cluster) Apply(tb testing.TB, manifest string) {
	tb.Helper()
	out, err := exec.CommandContext(tb.Context(), Component(tb, "kubectl"),
		"--kubeconfig", Kubeconfig(tb, c.Config), "--cache-dir", tb.TempDir(), "--warnings-as-errors",
		"apply", "-f", filepath.Join(Root(tb), manifest)).CombinedOutput()
	if err != nil {
		tb.Fatalf("kubectl apply -f %s: %v\n%s", manifest, err, out)
	}
}
