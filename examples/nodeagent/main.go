// Nodeagent is a node agent built from all of nodekit. It sets the Node
// conditions PodIPPressure and FrequentOOMKills, writes an Event for each OOM
// kill or memory eviction, and serves /metrics, /healthz and /readyz.
//
// With no flags it plays a demo on an in-memory cluster:
//
//	go run ./examples/nodeagent
//
// With -node it runs for real, as deploy/daemonset.yaml does:
//
//	go run ./examples/nodeagent -node worker-1 -kubeconfig FILE
//
// agent.go puts the parts together.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/examples/internal/cli"
	"github.com/nodekit/nodekit/examples/nodeagent/internal/demo"
	"github.com/nodekit/nodekit/ipmetrics"
)

var (
	nodeName   = flag.String("node", "", "the `name` of this Node; with no flags, play a demo")
	kubeconfig = flag.String("kubeconfig", "", "a kubeconfig `file` (default: the pod's own credentials)")
	listen     = flag.String("listen", "", "the `address` to serve on (default 127.0.0.1:9745; in the demo, a free port)")
	hostRoot   = flag.String("host-root", "", "the `folder` under which the node's own paths are mounted (default /)")
	confDir    = flag.String("cni-conf-dir", "", "the CNI configuration's `folder`, as the node names it (default /etc/cni/net.d)")
	ipamDir    = flag.String("ipam-dir", "", "follow only this `folder` of host-local's store, and read no CNI configuration")
	kernelLog  = cli.KernelLogFlag()
)

func main() {
	cli.Main(func(ctx context.Context) error {
		switch {
		case flag.NFlag() == 0, flag.NFlag() == 1 && *listen != "":
			return demo.Play(ctx, os.Stdout, *listen, runInDemo)
		case *nodeName == "":
			return errors.New("-node is needed to run for real; for the demo, give no flags")
		}
		return runOnNode(ctx)
	})
}

func runInDemo(ctx context.Context, cluster *demo.Cluster, listener net.Listener) error {
	return runAgent(ctx, setup{
		node: demo.Node, client: cluster.Client, eventClient: cluster.Client,
		host: ipmetrics.Host{Root: cluster.Root}, kernel: cluster.Kernel, listener: listener,
	})
}

func runOnNode(ctx context.Context) (err error) {
	s := setup{node: *nodeName, host: ipmetrics.Host{Root: *hostRoot, ConfDir: *confDir}, ipamDir: *ipamDir}
	if s.client, s.eventClient, err = connect(*kubeconfig); err != nil {
		return err
	}
	// The library would wait for a missing Node or folder, but here they are typing errors.
	if err := checkNode(ctx, s.client, s.node); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("-node: %w", err)
	}
	if _, err := os.Stat(cmp.Or(*hostRoot, "/")); err != nil {
		return fmt.Errorf("-host-root: %w", err)
	}
	if _, err := os.Stat(filepath.Dir(filepath.Clean(*ipamDir))); err != nil { // its first pod makes the folder itself
		return fmt.Errorf("-ipam-dir %s: %w", *ipamDir, err)
	}
	if s.kernel, err = kernelLog.Open(); err != nil {
		return err
	}
	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(*listen, "127.0.0.1:9745")); err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	return runAgent(ctx, s)
}

// connect gives Events a client of their own, so that their failures and their
// rate limit hold back nothing else.
func connect(kubeconfig string) (client, eventClient corev1client.CoreV1Interface, err error) {
	config, err := cli.Config(kubeconfig)
	if err != nil {
		return nil, nil, err
	}
	hosts, err := httpbackoff.New(httpbackoff.Options{Policy: eventRetry()})
	if err != nil {
		return nil, nil, err
	}
	eventConfig := rest.CopyConfig(config)
	eventConfig.QPS, eventConfig.Burst = 20, 100
	eventConfig.Wrap(hosts.Wrap)
	if client, err = corev1client.NewForConfig(config); err == nil {
		eventClient, err = corev1client.NewForConfig(eventConfig)
	}
	return client, eventClient, err
}

func checkNode(ctx context.Context, client corev1client.NodesGetter, node string) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	_, err := client.Nodes().Get(ctx, node, metav1.GetOptions{})
	return err
}
