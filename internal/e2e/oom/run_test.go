package oom_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

func allow(resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: verbs}
}

func TestANodeScopeNeedsOnlyToListAndWatchPods(t *testing.T) {
	namespace, node := cluster.Namespace(t), testbed.Name("node")
	c := run(t, cluster.User(t, allow("pods", "list", "watch")), oom.Options{}, oom.Scope{Node: node})
	createKilled(t, namespace, "elsewhere", longAgo)
	pod := oomcase.Pod(namespace, "here")
	pod.Spec.NodeName = node
	createPod(t, oomcase.Evicted(pod, longAgo))
	c.expect(t, "here")
}

func TestRunNamesTheMissingPermission(t *testing.T) {
	for want, rules := range map[string][]rbacv1.PolicyRule{
		`cannot watch resource "pods"`:  {allow("pods", "list"), allow("events", "list", "watch")},
		`cannot list resource "events"`: {allow("pods", "list", "watch")},
	} {
		client := testbed.NewClient(t, cluster.User(t, rules...)).CoreV1()
		err := newConsumer(t, oom.Options{}).Run(t.Context(), client, oom.Scope{})
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "oom: no permission to list and watch") || !strings.Contains(text, want) {
			t.Errorf("got %v, want it to say %s", err, want)
		}
	}
}

func TestAForcedRelistMissesAndRepeatsNothing(t *testing.T) {
	namespace, proxy := cluster.Namespace(t), testbed.NewProxy(t, cluster.Config)
	createKilled(t, namespace, "history", longAgo)
	c := run(t, proxy.Config, oom.Options{}, oom.Scope{Namespace: namespace})
	replaced, victim := createKilled(t, namespace, "replaced", longAgo), createKilled(t, namespace, "twice", longAgo)
	createEvent(t, oomcase.Event(oomcase.Pod(namespace, "evicted-before"), longAgo))
	c.expect(t, "replaced", "twice", "evicted-before")

	// No watch gets through, so only a new list can bring the news.
	accept := proxy.Refuse(t)
	proxy.Inject(testbed.ExpireWatches)
	deletePod(t, replaced)
	createKilled(t, namespace, "replaced", longAgo)
	writeStatus(t, oomcase.Restarted(victim, longAgo))
	createEvent(t, oomcase.Event(oomcase.Pod(namespace, "evicted-during"), longAgo))
	accept()
	want := []string{"replaced", "replaced", "twice", "twice", "evicted-before", "evicted-during"}
	c.expect(t, want...)

	proxy.Inject(nil)
	createKilled(t, namespace, "after", longAgo)
	c.expect(t, append(want, "after")...)
}

func TestAListWhoseSecondPageExpiresStartsOver(t *testing.T) {
	namespace, proxy := cluster.Namespace(t), testbed.NewProxy(t, cluster.Config)
	createKilled(t, namespace, "a", longAgo)
	createKilled(t, namespace, "b", longAgo)
	createKilled(t, namespace, "c", longAgo)
	var continued atomic.Int32
	proxy.Inject(func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		query := r.URL.Query()
		if query.Has("sendInitialEvents") { // as from a server that cannot stream a list
			testbed.Answer(http.StatusBadRequest)(w, r, upstream)
			return
		}
		if query.Has("continue") && continued.Add(1) == 1 {
			testbed.Answer(http.StatusGone)(w, r, upstream)
			return
		}
		if query.Has("limit") {
			query.Set("limit", "1")
			r.URL.RawQuery = query.Encode()
		}
		upstream.ServeHTTP(w, r)
	})
	run(t, proxy.Config, oom.Options{Since: longAgo}, oom.Scope{Namespace: namespace}).expect(t, "a", "b", "c")
	if got := continued.Load(); got != 3 {
		t.Errorf("%d requests continued a list, want 3", got)
	}
}

func TestASandboxEventAndAnEvictionThatSucceededAreReported(t *testing.T) {
	namespace, node := cluster.Namespace(t), testbed.Name("node")
	all, onNode := run(t, cluster.Config, oom.Options{}, oom.Scope{Namespace: namespace}), run(t, cluster.Config, oom.Options{}, oom.Scope{Node: node})
	event := oomcase.SandboxEvent(createPod(t, oomcase.Pod(namespace, "tiny")), longAgo)
	createEvent(t, event)
	event.Name += ".again"
	createEvent(t, event)
	createEvent(t, oomcase.SandboxEvent(oomcase.Pod(namespace, "marker"), longAgo))

	pod := oomcase.Pod(namespace, "graceful")
	pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodSucceeded
	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet, Message: oomcase.LowOnMemory,
	}}
	createPod(t, pod)
	all.expect(t, "tiny", "marker", "graceful")
	onNode.expect(t, "graceful")
}

func TestAPodThatIsRelabelledIntoScopeBringsNoHistory(t *testing.T) {
	namespace := cluster.Namespace(t)
	pod := createKilled(t, namespace, "relabelled", longAgo)
	c := run(t, cluster.Config, oom.Options{Since: time.Now()}, oom.Scope{Namespace: namespace, LabelSelector: "tier=db"})
	pod.Labels = map[string]string{"tier": "db"}
	pod, err := cluster.Client.CoreV1().Pods(namespace).Update(t.Context(), pod, metav1.UpdateOptions{})
	testbed.Check(t, err)
	writeStatus(t, oomcase.Restarted(pod, longAgo.Add(time.Hour)))
	c.expect(t, "relabelled")
	if got := c.all()[0].Time; !got.Equal(longAgo.Add(time.Hour)) {
		t.Errorf("got the kill of %v", got)
	}
}

func TestRunOutlastsARestartOfTheAPIServer(t *testing.T) {
	namespace := cluster.Namespace(t)
	c := run(t, cluster.User(t, allow("pods", "list", "watch"), allow("events", "list", "watch")), oom.Options{}, oom.Scope{Namespace: namespace})
	createKilled(t, namespace, "before", longAgo)
	c.expect(t, "before")
	cluster.RestartAPIServer(t)
	createKilled(t, namespace, "after", longAgo)
	createEvent(t, oomcase.Event(oomcase.Pod(namespace, "evicted"), longAgo))
	c.expect(t, "before", "after", "evicted")
}
