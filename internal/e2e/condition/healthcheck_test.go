package condition_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func TestHealthcheckExample(t *testing.T) {
	const unwritable = corev1.NodeConditionType("DiskUnwritable")
	binary := testbed.Build(t, "healthcheck")
	cluster.Apply(t, "examples/healthcheck/rbac.yaml")
	account := cluster.ServiceAccount(t, "kube-system", "healthcheck")
	kubeconfig, existing := testbed.Kubeconfig(t, account), newNode(t).name
	testbed.Eventually(t, func() error { // until the authorizer has the role
		_, err := testbed.NewClient(t, account).CoreV1().Nodes().Patch(t.Context(), existing, types.StrategicMergePatchType, []byte("{}"), metav1.PatchOptions{}, "status")
		return err
	})

	t.Run("follows the folder and leaves the condition in place", func(t *testing.T) {
		n, parent := newNode(t), t.TempDir()
		dir := filepath.Join(parent, "a\x1b[2J\n%s")
		testbed.Check(t, os.Mkdir(dir, 0o700))
		p := testbed.Start(t, binary, "-kubeconfig", kubeconfig, "-node", n.name, "-dir", dir, "-interval", "500ms")
		n.await(unwritable, no)
		testbed.Check(t, os.Rename(dir, filepath.Join(parent, "moved")))
		equal(t, "message", n.await(unwritable, yes).Message, dir+": no such file or directory")
		n.patch(`null`)
		n.await(unwritable, yes)

		equal(t, "exit status", p.Stop(t, syscall.SIGTERM), 0)
		equal(t, "still there", find(n.get(), unwritable).Type, unwritable)
		if want := "DiskUnwritable=True WriteFailed: " + parent + `/a\x1b[2J\n%s: no such file or directory` + "\n"; !strings.Contains(p.Stdout(t), want) {
			t.Errorf("the output lacks %q", want)
		}
		equal(t, "stderr", p.Stderr(t), "")
	})

	t.Run("says Unknown when a test outlasts its timeout", func(t *testing.T) {
		n := newNode(t)
		p := testbed.Start(t, binary, "-kubeconfig", kubeconfig, "-node", n.name, "-dir", t.TempDir(), "-interval", "1ns")
		testbed.Eventually(t, func() error { // no write takes as little as 3 ns
			if !strings.Contains(p.Stdout(t), "DiskUnwritable=Unknown CheckTimedOut") {
				return fmt.Errorf("no timeout in %.200q", p.Stdout(t))
			}
			return nil
		})
		equal(t, "exit status", p.Stop(t, os.Interrupt), 0)
	})

	t.Run("runs the scripts of a custom plugin monitor, and restarts in silence", func(t *testing.T) {
		const gpu = corev1.NodeConditionType("GPU Unhealthy")
		n, dir := newNode(t), t.TempDir()
		config, script := filepath.Join(dir, "config.json"), filepath.Join(dir, "gpu.sh")
		write := func(name, text string) {
			testbed.Check(t, os.WriteFile(name+".new", []byte(text), 0o600))
			testbed.Check(t, os.Rename(name+".new", name))
		}
		write(config, fmt.Sprintf(`{"plugin": "custom", "pluginConfig": {"invoke_interval": "200ms", "timeout": "1m"}, "rules": [
			{"type": "permanent", "condition": %q, "reason": "TooHot", "path": "/bin/sh", "args": [%q]}]}`, gpu, script))
		start := func() *testbed.Process {
			return testbed.Start(t, binary, "-kubeconfig", kubeconfig, "-node", n.name, "-config", config)
		}
		write(script, "exit 0")
		p := start()
		n.await(gpu, no)
		write(script, "exit 2")
		n.await(gpu, corev1.ConditionUnknown)
		write(script, "echo 95 C; exit 1")
		sick := n.await(gpu, yes)
		equal(t, "text", sick.Reason+": "+sick.Message, "TooHot: 95 C")
		equal(t, "exit status", p.Stop(t, syscall.SIGTERM), 0)
		equal(t, "the folder's condition", find(n.get(), unwritable).Type, "")

		write(script, "echo 96 C; exit 1")
		p = start()
		testbed.Eventually(t, func() error {
			if got := find(n.get(), gpu); got.Message != "96 C" || got.LastTransitionTime != sick.LastTransitionTime {
				return fmt.Errorf("the Node has %+v", got)
			}
			return nil
		})
		equal(t, "exit status", p.Stop(t, syscall.SIGTERM), 0)
		equal(t, "transitions after the restart", p.Stdout(t), "")
	})

	t.Run("refuses a mistake in one line", func(t *testing.T) {
		for want, args := range map[string][]string{
			"-node or $NODE_NAME is required": {"-node", ""},
			`nodes "nowhere" not found`:       {"-node", "nowhere"},
			"-interval is 0s":                 {"-interval", "0"},
			"is not a folder":                 {"-dir", filepath.Join(t.TempDir(), "missing")},
			"-kubeconfig":                     {"-kubeconfig", filepath.Join(t.TempDir(), "missing")},
			"forbidden":                       {"-kubeconfig", testbed.Kubeconfig(t, cluster.User(t))},
			"-config: open":                   {"-config", filepath.Join(t.TempDir(), "missing")},
			"must be at least 1":              {"-fail-after", "0"},
			"not defined: -colour":            {"-colour"},
		} {
			p := testbed.Start(t, binary, append([]string{"-kubeconfig", kubeconfig, "-node", existing, "-dir", t.TempDir()}, args...)...)
			if status, line := p.Wait(t), p.Stderr(t); status != 1 || strings.Count(line, "\n") != 1 || !strings.Contains(line, want) {
				t.Errorf("%v: status %d and %q, want 1 and one line with %q", args, status, line, want)
			}
		}
	})
}
