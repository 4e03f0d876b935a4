// Healthcheck tests at intervals that a folder can be written, and reports the
// result as the Node condition DiskUnwritable. A dying disk often hangs instead
// of failing, so the condition has a TTL: without news it becomes Unknown.
//
// It needs the permissions in rbac.yaml:
//
//	go run ./examples/healthcheck -kubeconfig FILE -node NAME -dir /var/tmp
//	kubectl describe node NAME
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/examples/internal/cli"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "kubeconfig `file` (default: the pod's service account)")
	node       = flag.String("node", os.Getenv("NODE_NAME"), "`name` of the Node (default: $NODE_NAME)")
	dir        = flag.String("dir", os.TempDir(), "`folder` to test")
	interval   = flag.Duration("interval", 10*time.Second, "time between tests; the TTL is three times this")
)

func main() { cli.Main(run) }

func run(ctx context.Context) error {
	if err := checkFlags(); err != nil {
		return err
	}
	nodes, err := connect(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}
	conditions, err := condition.New(nodes, *node, condition.Options{
		OnTransition: func(_, cur condition.Condition) {
			fmt.Printf("%s=%s %s: %s\n", cur.Type, cur.Status, cur.Reason, cli.Printable(cur.Message))
		},
	})
	if err != nil {
		return err
	}
	go report(ctx, conditions) // not waited for: it may be stuck on the disk
	return conditions.Run(ctx)
}

// report states the result of every test. The manager writes only what changes.
func report(ctx context.Context, conditions *condition.Manager) {
	for {
		c := condition.Condition{
			Type:    "DiskUnwritable",
			Status:  corev1.ConditionFalse,
			Reason:  "WriteSucceeded",
			Message: *dir + " can be written",
			TTL:     3 * *interval,
		}
		if err := tryWrite(*dir); err != nil {
			c.Status, c.Reason, c.Message = corev1.ConditionTrue, "WriteFailed", fmt.Sprintf("%s: %v", *dir, cause(err))
		}
		if conditions.Set(c) != nil || clock.Sleep(ctx, clock.Real{}, *interval) != nil {
			return // c is well formed, so either error means that we are stopping
		}
	}
}

func tryWrite(dir string) error {
	file, err := os.CreateTemp(dir, ".healthcheck-")
	if err != nil {
		return err
	}
	removeErr := os.Remove(file.Name())
	_, writeErr := file.WriteString("test")
	return errors.Join(removeErr, writeErr, file.Sync(), file.Close())
}

// cause drops the file's random name: a message that differs each time is a
// write to the API server each time.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func checkFlags() error {
	if *node == "" {
		return errors.New("-node or $NODE_NAME is required")
	}
	if *interval <= 0 || *interval > 24*time.Hour {
		return fmt.Errorf("-interval is %v: it must be positive, and at most 24h", *interval)
	}
	// Any other error is the disk's, and so is something to report.
	if info, err := os.Stat(*dir); errors.Is(err, os.ErrNotExist) || err == nil && !info.IsDir() {
		return fmt.Errorf("-dir: %q is not a folder", *dir)
	}
	return nil
}

// connect fails on a wrong name or a missing permission, which the manager would
// wait out. An empty patch writes nothing.
func connect(ctx context.Context) (condition.Client, error) {
	config, err := cli.Config(*kubeconfig)
	if err != nil {
		return nil, err
	}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	request, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	_, err = client.Nodes().Patch(request, *node, types.StrategicMergePatchType, []byte("{}"), metav1.PatchOptions{}, "status")
	if err != nil && ctx.Err() == nil {
		return nil, err
	}
	return client.Nodes(), nil
}
