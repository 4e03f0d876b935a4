package oom_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/oomcase"
)

// One operation is a new process that follows all pods until it has synced. The
// rows with no pods show what the programs cost before they hold any. Run it with
//
//	hack/e2e.sh -run '^$' -bench OOMSync -benchtime 3x ./oom
func BenchmarkOOMSync(b *testing.B) {
	dir := b.TempDir()
	if out, err := exec.CommandContext(b.Context(), "go", "build", "-o", dir, "./footprint/...").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	kubeconfig := testbed.Kubeconfig(b, cluster.Config)
	for _, pods := range []int{0, 5000} {
		createDeploymentPods(b, pods)
		for _, impl := range []string{"nodekit", "informer", "floor"} {
			b.Run(fmt.Sprintf("pods=%d/impl=%s", pods, impl), func(b *testing.B) { measureSync(b, filepath.Join(dir, impl), kubeconfig) })
		}
	}
}

func measureSync(b *testing.B, program, kubeconfig string) {
	b.Helper()
	var peaks int
	var cpu time.Duration
	for b.Loop() {
		cmd := exec.CommandContext(b.Context(), program, kubeconfig)
		out, err := cmd.CombinedOutput()
		if err != nil {
			b.Fatalf("%v: %s", err, out)
		}
		var kilobytes int
		_, peak, _ := strings.Cut(string(out), "VmHWM:")
		_, err = fmt.Sscan(peak, &kilobytes)
		testbed.Check(b, err)
		peaks += kilobytes << 10
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	b.ReportMetric(float64(peaks)/float64(b.N), "peak-RSS-B/op")
	b.ReportMetric(float64(cpu)/float64(b.N), "cpu-ns/op")
}

// createDeploymentPods stores running pods of two containers each.
func createDeploymentPods(b *testing.B, count int) {
	b.Helper()
	template := oomcase.DeploymentPod(2)
	template.Namespace, template.UID, template.ManagedFields = cluster.Namespace(b), "", nil
	pods := cluster.Client.CoreV1().Pods(template.Namespace)
	writers, ctx := errgroup.WithContext(b.Context())
	writers.SetLimit(16)
	for i := range count {
		writers.Go(func() error {
			pod := template.DeepCopy()
			pod.Name = fmt.Sprintf("checkout-7d9c6b5f48-%06d", i)
			pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			pod.Status.Conditions, pod.Status.ContainerStatuses = template.Status.Conditions, template.DeepCopy().Status.ContainerStatuses
			_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{FieldManager: "kubelet"})
			return err
		})
	}
	testbed.Check(b, writers.Wait())
}
