package condition_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var statusUpdates = registrationv1.RuleWithOperations{
	Operations: []registrationv1.OperationType{registrationv1.Update},
	APIGroups:  []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes/status"},
}

// only keeps a policy or a webhook from the Nodes of other tests.
func (n node) only() []registrationv1.MatchCondition {
	return []registrationv1.MatchCondition{{Name: "one-node", Expression: fmt.Sprintf("object.metadata.name == %q", n.name)}}
}

// tryDisk sends a DiskFailing through admission, and stores nothing.
func (n node) tryDisk() error {
	_, err := cluster.Client.CoreV1().Nodes().Patch(n.tb.Context(), n.name, types.StrategicMergePatchType,
		[]byte(`{"status":{"conditions":[{"type":"DiskFailing","status":"True"}]}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
	return err
}

// denyDiskByPolicy has a ValidatingAdmissionPolicy refuse DiskFailing, until lift is called.
func (n node) denyDiskByPolicy() (lift func()) {
	n.tb.Helper()
	ctx, api := n.tb.Context(), cluster.Client.AdmissionregistrationV1()
	_, err := api.ValidatingAdmissionPolicies().Create(ctx, &registrationv1.ValidatingAdmissionPolicy{
		Name: n.name,
		Spec: registrationv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &registrationv1.MatchResources{ResourceRules: []registrationv1.NamedRuleWithOperations{{RuleWithOperations: statusUpdates}}},
			MatchConditions:  n.only(),
			Validations:      []registrationv1.Validation{{Expression: `!object.status.conditions.exists(c, c.type == "DiskFailing")`, Message: "not here"}},
		},
	}, metav1.CreateOptions{})
	testbed.Check(n.tb, err)
	_, err = api.ValidatingAdmissionPolicyBindings().Create(ctx, &registrationv1.ValidatingAdmissionPolicyBinding{
		Name: n.name,
		Spec: registrationv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: n.name, ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny}},
	}, metav1.CreateOptions{})
	testbed.Check(n.tb, err)
	testbed.Eventually(n.tb, func() error {
		if err := n.tryDisk(); !apierrors.IsInvalid(err) {
			return errors.Join(errors.New("the policy is not in force"), err)
		}
		return nil
	})
	return func() {
		testbed.Check(n.tb, api.ValidatingAdmissionPolicyBindings().Delete(ctx, n.name, metav1.DeleteOptions{}))
	}
}

// A review is a webhook's answer to a write. disk is the index of DiskFailing, or -1.
type review func(disk int, answer *admissionv1.AdmissionResponse)

// addWebhook has a mutating webhook on loopback review the Node's status, until lift is called.
func (n node) addWebhook(decide review) (lift func()) {
	n.tb.Helper()
	var called, lifted atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body admissionv1.AdmissionReview
		var object corev1.Node
		if json.NewDecoder(r.Body).Decode(&body) != nil || json.Unmarshal(body.Request.Object.Raw, &object) != nil {
			http.Error(w, "not a review of a Node", http.StatusBadRequest)
			return
		}
		called.Store(true)
		body.Response = &admissionv1.AdmissionResponse{UID: body.Request.UID, Allowed: true}
		if !*body.Request.DryRun && !lifted.Load() {
			decide(slices.Index(order(&object), disk), body.Response)
		}
		_ = json.NewEncoder(w).Encode(body) // the API server reports an answer that is cut short
	}))
	n.tb.Cleanup(server.Close)
	_, err := cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(n.tb.Context(), &registrationv1.MutatingWebhookConfiguration{
		Name: n.name,
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "review.example.com", Rules: []registrationv1.RuleWithOperations{statusUpdates}, MatchConditions: n.only(),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			SideEffects: new(registrationv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)), AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	testbed.Check(n.tb, err)
	testbed.Eventually(n.tb, func() error {
		if err := n.tryDisk(); !called.Load() {
			return errors.Join(errors.New("the webhook is not in force"), err)
		}
		return nil
	})
	return func() { lifted.Store(true) }
}

func stripDisk(disk int, answer *admissionv1.AdmissionResponse) {
	if disk >= 0 {
		answer.PatchType = new(admissionv1.PatchTypeJSONPatch)
		answer.Patch = fmt.Appendf(nil, `[{"op":"remove","path":"/status/conditions/%d"}]`, disk)
	}
}

func denyDisk(code int32) review {
	return func(disk int, answer *admissionv1.AdmissionResponse) {
		answer.Allowed, answer.Result = disk < 0, &metav1.Status{Code: code, Message: "not here"}
	}
}

func TestATypeThatAdmissionKeepsOutIsAnErrorAndTheOthersAreStored(t *testing.T) {
	for name, c := range map[string]struct {
		keepOut func(node) (lift func())
		cause   string
	}{
		"policy":           {node.denyDiskByPolicy, "not here"},
		"webhook":          {func(n node) func() { return n.addWebhook(denyDisk(0)) }, "not here"},
		"webhook with 500": {func(n node) func() { return n.addWebhook(denyDisk(500)) }, "not here"},
		"mutating webhook": {func(n node) func() { return n.addWebhook(stripDisk) }, "stored something else"},
	} {
		t.Run(name, func(t *testing.T) {
			n, user := newNode(t), agent(t)
			lift := c.keepOut(n)
			named := func(err error) bool {
				return err != nil && strings.Contains(err.Error(), "does not store DiskFailing: ") && strings.Contains(err.Error(), c.cause)
			}

			brief, err := condition.New(testbed.NewClient(t, user).CoreV1().Nodes(), n.name, condition.Options{})
			testbed.Check(t, err)
			testbed.Check(t, brief.Set(failing))
			testbed.Check(t, brief.Set(condition.Condition{Type: "Final", Status: yes}))
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			if err := brief.Run(ended); !named(err) {
				t.Errorf("Run: %v", err)
			}
			equal(t, "the other type of the final flush", find(n.get(), "Final").Status, yes)

			m, _ := n.manage(user, condition.Options{})
			testbed.Check(t, m.Set(failing))
			testbed.Check(t, m.Set(condition.Condition{Type: "Expiring", Status: no, TTL: 2 * time.Second}))
			ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
			defer cancel()
			if err := m.Flush(ctx); !named(err) {
				t.Errorf("Flush: %v", err)
			}
			n.await("Expiring", corev1.ConditionUnknown)
			awaitErr(t, m, named)

			lift()
			n.await(disk, yes)
			awaitErr(t, m, isNil)
		})
	}
}

func TestAWebhookThatTakesElevenSecondsLetsTheWriteThrough(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	m, _ := n.manage(agent(t), condition.Options{})
	awaitErr(t, m, isNil)
	n.addWebhook(func(int, *admissionv1.AdmissionResponse) { time.Sleep(11 * time.Second) })
	store(t, m, failing)
	equal(t, "status", find(n.get(), disk).Status, yes)
}
