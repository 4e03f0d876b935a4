package workqueuectl_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

const checksumKey = "nodekit.example.com/checksum"

// write stores a labelled ConfigMap, and returns the checksum that it then gets.
func (c configMaps) write(name, value string) (sum string) {
	c.t.Helper()
	obj := configMap(name, "any")
	obj.Labels[checksumKey], obj.Data = "true", map[string]string{"value": value}
	c.create(obj)
	testbed.Eventually(c.t, func() error {
		obj, err := cluster.Client.CoreV1().ConfigMaps(c.namespace).Get(c.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if sum = obj.Annotations[checksumKey]; sum == "" {
			return fmt.Errorf("%s has no checksum", name)
		}
		return nil
	})
	return sum
}

func TestTheExample(t *testing.T) {
	t.Parallel()
	binary := testbed.Build(t, "controller")
	cluster.Apply(t, "examples/controller/rbac.yaml")
	account := cluster.ServiceAccount(t, "nodekit", "controller")
	kubeconfig := testbed.Kubeconfig(t, account)
	leases := testbed.NewClient(t, account).CoordinationV1().Leases("nodekit")
	testbed.Eventually(t, func() error { // the authorizer learns of the Role through a cache
		_, err := leases.Get(t.Context(), "controller", metav1.GetOptions{})
		return err
	})

	t.Run("hands over to a standby with only the manifest's permissions", func(t *testing.T) {
		objects := configMaps{t, "nodekit"}
		leaderAddress, standbyAddress := testbed.FreeAddress(t), testbed.FreeAddress(t)
		leader := testbed.Start(t, binary, "-kubeconfig", kubeconfig, "-listen", leaderAddress)
		first := objects.write("first", "\x1b[2J\n")
		standby := testbed.Start(t, binary, "-kubeconfig", kubeconfig, "-listen", standbyAddress)
		awaitMetric(t, "http://"+standbyAddress+"/metrics", `workqueue_adds_total{name="checksum"} 0`)
		if objects.write("other", "other") == first {
			t.Error("different data got the same checksum")
		}
		awaitMetric(t, "http://"+standbyAddress+"/metrics", `workqueue_adds_total{name="checksum"} 0`)
		for address, healthy := range map[string]string{leaderAddress: "1", standbyAddress: "0"} {
			awaitMetric(t, "http://"+address+"/metrics", `nodekit_workqueue_healthy{name="checksum"} `+healthy)
			testbed.Eventually(t, func() error { // a standby is ready too, or a rollout would never end
				_, err := testbed.Get(t, "http://"+address+"/readyz")
				return err
			})
		}

		if status := leader.Stop(t, syscall.SIGTERM); status != 0 {
			t.Errorf("the leader's status is %d", status)
		}
		if objects.write("same", "\x1b[2J\n") != first {
			t.Error("the same data got another checksum")
		}
		if status := standby.Stop(t, os.Interrupt); status != 0 {
			t.Errorf("the successor's status is %d", status)
		}
		lease, err := leases.Get(t.Context(), "controller", metav1.GetOptions{})
		testbed.Check(t, err)
		if holder := *lease.Spec.HolderIdentity; holder != "" {
			t.Errorf("%s still holds the Lease", holder)
		}
		if output := leader.Stderr(t) + standby.Stderr(t); strings.Contains(output, "\x1b") || strings.Contains(output, "forbidden") {
			t.Errorf("they printed %q", output)
		}
	})

	t.Run("says in one line what is wrong", func(t *testing.T) {
		admin := testbed.Kubeconfig(t, cluster.Config)
		for want, args := range map[string][]string{
			"-nonsense":            {"-nonsense"},
			`-namespace is "\x1b"`: {"-kubeconfig", kubeconfig, "-namespace", "\x1b"},
			"no such file":         {"-kubeconfig", kubeconfig + ".missing"},
			"-listen":              {"-kubeconfig", kubeconfig, "-listen", "127.0.0.1:99999"},
			"forbidden":            {"-kubeconfig", kubeconfig, "-namespace", "default"},
			`"missing" not found`:  {"-kubeconfig", admin, "-namespace", "missing"},
		} {
			process := testbed.Start(t, binary, args...)
			if status, text := process.Wait(t), process.Stderr(t); status != 1 || strings.Count(text, "\n") != 1 || !strings.Contains(text, want) {
				t.Errorf("%q: status %d and %q, want 1 and a line with %q", args, status, text, want)
			}
		}
	})
}
