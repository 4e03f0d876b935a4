package httpbackoff_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func createRunningPod(t *testing.T, namespace, name string) {
	t.Helper()
	pods := cluster.Client.CoreV1().Pods(namespace)
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		Name: name, Labels: map[string]string{"app": name},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	testbed.Check(t, err)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	testbed.Check(t, err)
}

func TestRefusedEvictionsDelayOnlyTheEvictionOfThatPod(t *testing.T) {
	t.Parallel()
	c := newClient(t, cluster.Config)
	createRunningPod(t, c.namespace, "guarded")
	createRunningPod(t, c.namespace, "free")
	budgets := cluster.Client.PolicyV1().PodDisruptionBudgets(c.namespace)
	budget, err := budgets.Create(t.Context(), &policyv1.PodDisruptionBudget{
		Name: "guarded",
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(1)),
			Selector:     &metav1.LabelSelector{MatchLabels: map[string]string{"app": "guarded"}},
		},
	}, metav1.CreateOptions{})
	testbed.Check(t, err)
	budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: budget.Generation, CurrentHealthy: 1, DesiredHealthy: 1, ExpectedPods: 1}
	_, err = budgets.UpdateStatus(t.Context(), budget, metav1.UpdateOptions{})
	testbed.Check(t, err)
	evict := func(name string) func(context.Context) error {
		return func(ctx context.Context) error {
			return c.CoreV1().Pods(c.namespace).EvictV1(ctx, &policyv1.Eviction{Name: name})
		}
	}

	c.failRepeatedly(evict("guarded"), func(err error) bool {
		return apierrors.IsTooManyRequests(err) && apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
	})
	c.expectOthersUnharmed()
	testbed.Check(t, evict("free")(t.Context()))
	c.expectHeld(evict("guarded"))
}

func TestCreatesThatAWebhookRefusesDelayOnlyLikeCreates(t *testing.T) {
	t.Parallel()
	c := newClient(t, cluster.Config)
	webhook := httptest.NewTestServer(t, nil) // broken, since the API server is not given its certificate
	webhook.Config.ErrorLog = log.New(io.Discard, "", 0)
	webhook.StartTLS()
	_, err := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(t.Context(), &admissionv1.ValidatingWebhookConfiguration{
		Name: c.namespace,
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:              "broken.example.com",
			ClientConfig:      admissionv1.WebhookClientConfig{URL: &webhook.URL},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: c.namespace}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				APIGroups:  []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"},
			}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	testbed.Check(t, err)
	create := func(through *kubernetes.Clientset, namespace string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := through.CoreV1().ConfigMaps(namespace).Create(ctx, &corev1.ConfigMap{GenerateName: "a-"}, metav1.CreateOptions{})
			return err
		}
	}
	awaitFailure(t, create(cluster.Client, c.namespace), apierrors.IsInternalError)

	c.failRepeatedly(create(c.Clientset, c.namespace), apierrors.IsInternalError)
	c.expectOthersUnharmed()
	testbed.Check(t, create(c.Clientset, "default")(t.Context()))
	_, err = c.CoreV1().ConfigMaps(c.namespace).List(t.Context(), metav1.ListOptions{})
	testbed.Check(t, err)
	c.expectHeld(create(c.Clientset, c.namespace))
}

func TestAnAggregatedAPIThatIsDownDelaysOnlyThatAPI(t *testing.T) {
	t.Parallel()
	c := newClient(t, cluster.Config)
	group := c.namespace + ".example.com"
	service := fmt.Sprintf(`{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.%[1]s"}, "spec": {
		"group": %[1]q, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": %q, "name": "missing"}}}`,
		group, c.namespace)
	testbed.Check(t, cluster.Client.RESTClient().Post().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices").
		SetHeader("Content-Type", "application/json").Body([]byte(service)).Do(t.Context()).Error())
	list := func(through *kubernetes.Clientset, resource string) func(context.Context) error {
		return func(ctx context.Context) error {
			return through.RESTClient().Get().AbsPath("/apis", group, "v1", resource).Do(ctx).Error()
		}
	}
	awaitFailure(t, list(cluster.Client, "things"), apierrors.IsServiceUnavailable)

	c.failRepeatedly(list(c.Clientset, "things"), apierrors.IsServiceUnavailable)
	c.expectOthersUnharmed()
	c.expectHeld(list(c.Clientset, "others"))
}

// awaitFailure waits until the API server has taken in the configuration that breaks a request.
func awaitFailure(t *testing.T, request func(context.Context) error, expected func(error) bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if err := request(t.Context()); !expected(err) {
			return fmt.Errorf("not the expected failure: %w", err)
		}
		return nil
	})
}
