package testbed

import (
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// PodOnNode returns a configuration with the token that the kubelet would give a pod
// of that ServiceAccount on that node. The token is bound to the pod, and names the node.
func (c *Cluster) PodOnNode(tb testing.TB, namespace, account, node string) *rest.Config {
	tb.Helper()
	pod, err := c.Client.CoreV1().Pods(namespace).Create(tb.Context(), &corev1.Pod{
		Name: Name(account),
		Spec: corev1.PodSpec{NodeName: node, ServiceAccountName: account, HostNetwork: true, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	Check(tb, err)
	token, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(tb.Context(), account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
	}, metav1.CreateOptions{})
	Check(tb, err)
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = token.Status.Token
	return config
}
