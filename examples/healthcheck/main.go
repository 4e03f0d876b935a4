// Healthcheck is a small replacement for node-problem-detector's custom plugin monitor.
// It runs scripts at intervals and keeps their results on the Node, as conditions. It
// reads that monitor's configuration files, such as plugins.json:
//
//	go run ./examples/healthcheck -kubeconfig FILE -node NAME -config examples/healthcheck/plugins.json
//	kubectl describe node NAME
//
// A script exits with 0 if all is well and with 1 if there is a problem. Its output is
// then the message. Any other end, or none within its timeout, makes the condition Unknown.
//
// With -dir, or with no -config, it tests that a folder can be written, and reports
// the condition DiskUnwritable. It needs the permissions in rbac.yaml.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/examples/internal/cli"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "kubeconfig `file` (default: the pod's service account)")
	node       = flag.String("node", os.Getenv("NODE_NAME"), "`name` of the Node (default: $NODE_NAME)")
	dir        = flag.String("dir", "", "`folder` to test (default: the temporary folder, if there is no -config)")
	interval   = flag.Duration("interval", 10*time.Second, "time between tests of the folder; one may take three times this")
	failAfter  = flag.Int("fail-after", 1, "failures in a row that report a problem")
	healAfter  = flag.Int("heal-after", 1, "passes in a row that end a problem")
	configs    []string
)

func main() {
	flag.Func("config", "a custom plugin monitor's configuration `file`; may be repeated", func(name string) error {
		configs = append(configs, name)
		return nil
	})
	cli.Main(run)
}

func run(ctx context.Context) error {
	if err := validateFlags(); err != nil {
		return err
	}
	checks, err := loadChecks()
	if err != nil {
		return err
	}
	nodes, err := connect(ctx)
	if err != nil || ctx.Err() != nil {
		return err
	}
	conditions, err := condition.New(nodes, *node, condition.Options{
		OnTransition: func(_, cur condition.Condition) {
			fmt.Println(cli.Printable(fmt.Sprintf("%s=%s %s: %s", cur.Type, cur.Status, cur.Reason, cur.Message)))
		},
	})
	if err != nil {
		return err
	}
	for _, check := range checks {
		check.FailAfter, check.HealAfter = *failAfter, *healAfter
		if err := conditions.AddCheck(check); err != nil {
			return err
		}
	}
	return conditions.Run(ctx)
}

func validateFlags() error {
	switch {
	case *node == "":
		return errors.New("-node or $NODE_NAME is required")
	case *interval <= 0 || *interval > 24*time.Hour:
		return fmt.Errorf("-interval is %v: it must be positive, and at most 24h", *interval)
	case *failAfter < 1 || *healAfter < 1:
		return errors.New("-fail-after and -heal-after must be at least 1")
	}
	return nil
}

func loadChecks() (checks []condition.Check, err error) {
	for _, name := range configs {
		text, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("-config: %w", err)
		}
		found, skipped, err := parseConfig(text)
		if err != nil {
			return nil, fmt.Errorf("-config: %s: %w", name, err)
		}
		if skipped > 0 {
			fmt.Fprintf(os.Stderr, "%s: temporary rules are not run, since they report Events; it has %d\n", cli.Printable(name), skipped)
		}
		checks = append(checks, found...)
	}
	if *dir == "" && len(configs) > 0 {
		return checks, nil
	}
	disk, err := diskCheck(cmp.Or(*dir, os.TempDir()), *interval)
	return append(checks, disk), err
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
