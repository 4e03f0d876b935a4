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
//	go run ./examples/nodeagent -node worker-1 -kubeconfig FILE -ipam-dir /var/lib/cni/networks/NAME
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
)

func main() {
	node := flag.String("node", "", "the `name` of this Node; with no flags, play a demo")
	kubeconfig := flag.String("kubeconfig", "", "a kubeconfig `file`; default: the pod's own credentials")
	ipamDir := flag.String("ipam-dir", "", "the network's `folder` in host-local's store, such as /var/lib/cni/networks/kindnet")
	listen := flag.String("listen", "", "the `address` to serve on (default 127.0.0.1:9745; in the demo, a free port)")
	cli.Main(func(ctx context.Context) error {
		switch {
		case flag.NFlag() == 0, flag.NFlag() == 1 && *listen != "":
			return demo.Play(ctx, os.Stdout, *listen, runInDemo)
		case *node == "":
			return errors.New("-node is needed to run for real; for the demo, give no flags")
		}
		return runOnNode(ctx, *node, *kubeconfig, *ipamDir, cmp.Or(*listen, "127.0.0.1:9745"))
	})
}

func runInDemo(ctx context.Context, cluster *demo.Cluster, listener net.Listener) error {
	a, err := newAgent(ctx, cluster.Client, cluster.Client, demo.Node, cluster.IPAMDir)
	if err != nil {
		return err
	}
	return a.run(ctx, listener)
}

func runOnNode(ctx context.Context, node, kubeconfig, ipamDir, address string) error {
	client, eventClient, err := connect(kubeconfig)
	if err != nil {
		return err
	}
	// The library would wait for a missing Node or folder, but here they are typing errors.
	if err := checkNode(ctx, client, node); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("-node: %w", err)
	}
	if ipamDir == "" {
		return errors.New("-ipam-dir is needed: the network's folder, such as /var/lib/cni/networks/kindnet")
	}
	if _, err := os.Stat(filepath.Dir(filepath.Clean(ipamDir))); err != nil { // its first pod makes the folder itself
		return fmt.Errorf("-ipam-dir %s: %w", ipamDir, err)
	}

	a, err := newAgent(ctx, client, eventClient, node, ipamDir)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	return a.run(ctx, listener)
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
