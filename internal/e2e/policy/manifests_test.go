package policy_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func agentPod(t *testing.T, folder string) corev1.PodSpec {
	t.Helper()
	kustomize(t, folder)
	set, err := cluster.Client.AppsV1().DaemonSets("nodekit-nodeagent").Get(t.Context(), "nodeagent", metav1.GetOptions{})
	testbed.Check(t, err)
	return set.Spec.Template.Spec
}

func TestOnlyTheOverlayHasAPrivilegeAndThatIsSyslog(t *testing.T) {
	got, want := agentPod(t, overlay), agentPod(t, base)
	agent := &want.Containers[0]
	if security := agent.SecurityContext; security.Privileged != nil || len(security.Capabilities.Add) > 0 ||
		!slices.Equal(security.Capabilities.Drop, []corev1.Capability{"ALL"}) {
		t.Errorf("the base has a privilege: %v", security)
	}
	for _, mount := range agent.VolumeMounts {
		if !mount.ReadOnly {
			t.Errorf("%s is writable", mount.MountPath)
		}
	}

	agent.Args = append(agent.Args, "-kernel-log=poll")
	agent.SecurityContext.Capabilities.Add = []corev1.Capability{"SYSLOG"}
	if !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("the overlay gives\n%v\nwant\n%v", &got, &want)
	}
}

// GKE admits a pod of a system priority only if a quota's scope names that priority.
func TestAQuotaCoversTheAgentsPriority(t *testing.T) {
	pod := agentPod(t, base)
	quota, err := cluster.Client.CoreV1().ResourceQuotas("nodekit-nodeagent").Get(t.Context(), "node-critical", metav1.GetOptions{})
	testbed.Check(t, err)
	scope := quota.Spec.ScopeSelector.MatchExpressions[0]
	if scope.ScopeName != corev1.ResourceQuotaScopePriorityClass || !slices.Contains(scope.Values, pod.PriorityClassName) || quota.Spec.Hard.Pods().Value() < 100_000 {
		t.Errorf("%v does not cover a pod of the class %s on every node", &quota.Spec, pod.PriorityClassName)
	}
}
