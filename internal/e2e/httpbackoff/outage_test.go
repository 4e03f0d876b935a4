package httpbackoff_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestAServerThatIsDownDelaysEveryRequest(t *testing.T) {
	t.Parallel()
	proxy := testbed.NewProxy(t, cluster.Config)
	c := newClient(t, proxy.Config)
	accept := proxy.Refuse(t)
	c.failRepeatedly(c.listPods, utilnet.IsConnectionRefused)
	accept()
	c.expectHeld(c.listSecrets)

	testbed.Check(t, c.listSecrets(t.Context()))
	c.expectOthersUnharmed()
}

func TestAGatewaysFailuresDelayEveryRequest(t *testing.T) {
	t.Parallel()
	proxy := testbed.NewProxy(t, cluster.Config)
	c := newClient(t, proxy.Config)
	proxy.Inject(testbed.Answer(http.StatusServiceUnavailable))
	c.failRepeatedly(c.listPods, apierrors.IsServiceUnavailable)
	c.expectHeld(c.listSecrets)
	if requests := len(proxy.Requests()); requests != failures {
		t.Errorf("%d requests reached the gateway", requests)
	}
}

func TestTheServersOwnLimitOnLoadDelaysEveryRequest(t *testing.T) {
	t.Parallel()
	c := newClient(t, cluster.User(t, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}))
	name, flow := metav1.ObjectMeta{Name: c.namespace}, cluster.Client.FlowcontrolV1()
	_, err := flow.PriorityLevelConfigurations().Create(t.Context(), &flowcontrolv1.PriorityLevelConfiguration{
		ObjectMeta: name,
		Spec: flowcontrolv1.PriorityLevelConfigurationSpec{Type: flowcontrolv1.PriorityLevelEnablementLimited, Limited: &flowcontrolv1.LimitedPriorityLevelConfiguration{
			NominalConcurrencyShares: new(int32(0)), BorrowingLimitPercent: new(int32(0)),
			LimitResponse: flowcontrolv1.LimitResponse{Type: flowcontrolv1.LimitResponseTypeReject},
		}},
	}, metav1.CreateOptions{})
	testbed.Check(t, err)
	_, err = flow.FlowSchemas().Create(t.Context(), &flowcontrolv1.FlowSchema{ObjectMeta: name, Spec: flowcontrolv1.FlowSchemaSpec{
		PriorityLevelConfiguration: flowcontrolv1.PriorityLevelConfigurationReference{Name: name.Name},
		MatchingPrecedence:         2,
		Rules: []flowcontrolv1.PolicyRulesWithSubjects{{
			Subjects: []flowcontrolv1.Subject{{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: "system:serviceaccounts"}}},
			ResourceRules: []flowcontrolv1.ResourcePolicyRule{
				{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}, Namespaces: []string{c.namespace}},
			},
		}},
	}}, metav1.CreateOptions{})
	testbed.Check(t, err)

	// The level has no seats, but lets one request run when it is idle. The 429 has a
	// Retry-After, so the success of that one does not end the delay.
	testbed.Eventually(t, func() error {
		results := make([]error, 8)
		var requests sync.WaitGroup
		for i := range results {
			requests.Go(func() {
				results[i] = c.CoreV1().RESTClient().Get().Namespace(c.namespace).Resource("pods").MaxRetries(0).Do(t.Context()).Error()
			})
		}
		requests.Wait()
		if delay := c.hostDelay(); delay == 0 || !slices.ContainsFunc(results, apierrors.IsTooManyRequests) {
			return fmt.Errorf("the host's delay is %v after %v", delay, results)
		}
		return nil
	})
}

func TestRequestsThatGatheredDuringOverloadLeaveGradually(t *testing.T) {
	t.Parallel()
	const qps, requests, overload = 5, 60, 12 * time.Second
	proxy := testbed.NewProxy(t, cluster.Config)
	proxy.Config.QPS, proxy.Config.Burst = qps, 1
	c := newClient(t, proxy.Config)
	proxy.Inject(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		proxy.Inject(nil)
		skewed := time.Now().Add(time.Hour).UTC()
		w.Header().Set("Date", skewed.Format(http.TimeFormat))
		w.Header().Set("Retry-After", skewed.Add(overload).Format(http.TimeFormat))
		http.Error(w, "overloaded", http.StatusTooManyRequests)
	})
	if err := c.listPods(t.Context()); !apierrors.IsTooManyRequests(err) {
		t.Fatalf("got %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	var callers sync.WaitGroup
	for range requests {
		callers.Go(func() {
			if err := c.listSecrets(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()

	seen, busiest := proxy.Requests(), 0
	for i, first := range seen {
		inASecond := slices.DeleteFunc(slices.Clone(seen[i:]), func(r testbed.Request) bool { return r.Time.Sub(first.Time) >= time.Second })
		busiest = max(busiest, len(inASecond))
	}
	// The pace is 10 a second. The limit leaves room for a proxy that is kept waiting.
	if quiet := seen[1].Time.Sub(seen[0].Time); quiet < overload || busiest > 4*qps {
		t.Errorf("the first request came after %v, and %d came in one second", quiet, busiest)
	}
	t.Logf("at most %d requests in one second", busiest)
}
