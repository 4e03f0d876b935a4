package nodeagent_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

const (
	podRange    = "10.244.7.0/28" // 13 addresses
	networkName = "pods"
)

// A node does the part of the kubelet and the container runtime.
type node struct {
	*testing.T
	name, namespace string
	root            string // holds the node's files
	network         *testbed.Network
	pods            []*corev1.Pod
}

func newNode(t *testing.T) *node {
	t.Helper()
	n := &node{T: t, name: testbed.Name("node"), namespace: cluster.Namespace(t), root: t.TempDir()}
	n.network = testbed.NewPodNetwork(t, n.root, networkName, podRange)
	_, err := cluster.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		Name: n.name, Spec: corev1.NodeSpec{PodCIDRs: []string{podRange}},
	}, metav1.CreateOptions{})
	testbed.Check(t, err)
	return n
}

// startPod reports false if the plugin has no address for it.
func (n *node) startPod() bool {
	n.Helper()
	name := fmt.Sprint("pod-", len(n.pods))
	addrs, err := n.network.Add(n.Context(), name, "eth0")
	if err != nil && strings.Contains(err.Error(), "no IP addresses available") {
		return false
	}
	testbed.Check(n, err)
	n.pods = append(n.pods, n.createPod(name, addrs[0]))
	return true
}

func (n *node) createPod(name string, addr netip.Addr) *corev1.Pod {
	n.Helper()
	pod, err := cluster.Client.CoreV1().Pods(n.namespace).Create(n.Context(), &corev1.Pod{
		Name: name,
		Spec: corev1.PodSpec{NodeName: n.name, Containers: []corev1.Container{{
			Name: "app", Image: "app", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}},
		}}},
	}, metav1.CreateOptions{})
	testbed.Check(n, err)
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, addr.String()
	return n.writeStatus(pod)
}

func (n *node) writeStatus(pod *corev1.Pod) *corev1.Pod {
	n.Helper()
	pod, err := cluster.Client.CoreV1().Pods(n.namespace).UpdateStatus(n.Context(), pod, metav1.UpdateOptions{})
	testbed.Check(n, err)
	return pod
}

func (n *node) kill(pods ...int) {
	n.Helper()
	for _, i := range pods {
		n.pods[i].Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			Reason: "OOMKilled", ExitCode: 137, ContainerID: testbed.Name("containerd://"), FinishedAt: metav1.Now(),
		}}}}
		n.pods[i] = n.writeStatus(n.pods[i])
	}
}

func (n *node) release(pod int) {
	n.Helper()
	testbed.Check(n, n.network.Del(n.Context(), n.pods[pod].Name, "eth0"))
}

func (n *node) condition(typ corev1.NodeConditionType) corev1.NodeCondition {
	n.Helper()
	stored, err := cluster.Client.CoreV1().Nodes().Get(n.Context(), n.name, metav1.GetOptions{})
	testbed.Check(n, err)
	for _, condition := range stored.Status.Conditions {
		if condition.Type == typ {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

func (n *node) awaitCondition(typ corev1.NodeConditionType, status corev1.ConditionStatus, message string) {
	n.Helper()
	testbed.Eventually(n, func() error {
		if got := n.condition(typ); got.Status != status || !strings.Contains(got.Message, message) {
			return fmt.Errorf("%s is %+v, want %s with %q", typ, got, status, message)
		}
		return nil
	})
}

func (n *node) events() []corev1.Event {
	n.Helper()
	events, err := cluster.Client.CoreV1().Events(n.namespace).List(n.Context(), metav1.ListOptions{})
	testbed.Check(n, err)
	return events.Items
}

func awaitMetrics(t *testing.T, address string, series ...string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		text, err := testbed.Get(t, "http://"+address+"/metrics")
		for _, line := range series {
			if err == nil && !strings.Contains(text, "\n"+line+"\n") {
				err = fmt.Errorf("no %s in\n%s", line, text)
			}
		}
		return err
	})
}
