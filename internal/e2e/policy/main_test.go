// These tests apply the examples' manifests to a real API server, and try what the
// examples' pods could then do with their tokens.
package policy_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var cluster testbed.Cluster

func TestMain(m *testing.M) { testbed.Main(m, &cluster) }

const (
	base    = "examples/nodeagent/deploy"
	overlay = "examples/nodeagent/deploy-kernel-log"
)

// kustomize applies a folder of the checkout with "kubectl apply -k". A warning fails the test.
func kustomize(t *testing.T, folder string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), testbed.Component(t, "kubectl"),
		"--kubeconfig", testbed.Kubeconfig(t, cluster.Config), "--cache-dir", t.TempDir(), "--warnings-as-errors",
		"apply", "-k", filepath.Join(testbed.Root(t), folder)).CombinedOutput()
	if err != nil {
		t.Fatalf("kubectl apply -k %s: %v\n%s", folder, err, out)
	}
}
