package fleet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/oomcase"
)

const (
	podsOnNode = 110
	podCIDR    = "10.244.0.0/24"
)

func TestTheFootprintAtRestIsSmall(t *testing.T) {
	node, root, ipamDir := newFullNode(t)
	namespace := cluster.Namespace(t)
	times(t, *size, func(ctx context.Context, i int) error {
		return runPod(ctx, oomcase.Pod(namespace, fmt.Sprint("elsewhere-", i)))
	})
	times(t, copies+1, func(ctx context.Context, i int) error { return createNode(ctx, managedNode(node, i)) })
	pods, err := cluster.Client.CoreV1().Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
	testbed.Check(t, err)
	t.Logf("%d pods of %d bytes on average, %d of them on the node; idle for %v", len(pods.Items), pods.Size()/len(pods.Items), podsOnNode, *idle)

	agent := startAgent(t, testbed.NewProxy(t, cluster.Config), node, root)
	probes := map[string]func() footprint{}
	for name := range components {
		probes[name] = startProbe(t, name, testbed.Kubeconfig(t, cluster.Config), node, ipamDir)
	}
	agent.measureAtRest(t)
	for _, name := range slices.Sorted(maps.Keys(probes)) {
		got := probes[name]()
		t.Logf("%s: %v", name, got)
		// Whole pods, or a goroutine for each, would be far more.
		if most := float64(128<<10 + len(pods.Items)<<10); got.HeapBytes <= 0 || got.HeapBytes > most || got.Goroutines < 1 || got.Goroutines > 20 {
			t.Errorf("%s: want at most %.0f KiB of heap, and 1 to 20 goroutines", name, most/1024)
		}
	}
	agent.measureReturn(t)
}

// newFullNode creates a Node whose pods have their addresses from host-local.
func newFullNode(t *testing.T) (node, root, ipamDir string) {
	t.Helper()
	node, namespace := testbed.Name("node"), cluster.Namespace(t)
	testbed.Check(t, createNode(t.Context(), node, podCIDR))
	root = t.TempDir()
	network := testbed.NewPodNetwork(t, root, "pods", podCIDR)
	times(t, podsOnNode, func(ctx context.Context, i int) error {
		addrs, err := network.Add(ctx, fmt.Sprintf("%064x", i), "eth0")
		if err != nil {
			return err
		}
		pod := oomcase.Pod(namespace, fmt.Sprint("pod-", i))
		pod.Spec.NodeName, pod.Status.PodIP = node, addrs[0].String()
		return runPod(ctx, pod)
	})
	return node, root, network.Dir
}

// runPod stores pod as running, and pads it to the size of a real one.
func runPod(ctx context.Context, pod *corev1.Pod) error {
	pod.Annotations = map[string]string{"padding": strings.Repeat("x", 4<<10)}
	pod.Status.Phase = corev1.PodRunning
	pod, err := createPod(ctx, pod)
	if err != nil {
		return err
	}
	return writeStatus(ctx, pod)
}

func startProbe(t *testing.T, name string, args ...string) (result func() footprint) {
	t.Helper()
	self, err := os.Executable()
	testbed.Check(t, err)
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), self, append([]string{"-probe", name, "-idle", idle.String()}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	testbed.Check(t, cmd.Start())
	return func() (f footprint) {
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%s: %v\n%s", name, err, &stderr)
		}
		testbed.Check(t, json.Unmarshal([]byte(stdout.String()), &f))
		return f
	}
}
