// Ipexporter serves the pod IP figures of each of this node's host-local networks to
// Prometheus. It reads the CNI configuration, and on most nodes needs no flag and no cluster.
//
//	go run ./examples/ipexporter
//	curl http://127.0.0.1:9464/metrics
//
// With -node it also watches that Node and its Pods. That adds the leak figures, and the
// capacity of networks whose ranges come from the Node, such as Calico's and Antrea's.
//
// Only root can read who owns an address. For any other user each address counts as used
// and unreadable.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/examples/internal/cli"
	"github.com/nodekit/nodekit/ipmetrics"
)

type flags struct {
	host                     ipmetrics.Host
	node, kubeconfig, listen string
}

func main() {
	var f flags
	flag.StringVar(&f.host.Root, "root", "", "`folder` under which the node's files are mounted, if this runs in a container")
	flag.StringVar(&f.host.ConfDir, "conf-dir", "/etc/cni/net.d", "`folder` of the CNI configuration, as the node names it")
	flag.StringVar(&f.node, "node", "", "`name` of this Node; without it no cluster is used")
	flag.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` for -node; the default is the pod's service account")
	flag.StringVar(&f.listen, "listen", "127.0.0.1:9464", "`address` on which to serve /metrics")
	cli.Main(f.run)
}

func (f *flags) options() (ipmetrics.Options, error) {
	if f.node == "" {
		if f.kubeconfig != "" {
			return ipmetrics.Options{}, errors.New("-kubeconfig needs -node")
		}
		return ipmetrics.Options{}, nil
	}
	config, err := cli.Config(f.kubeconfig)
	if err != nil {
		return ipmetrics.Options{}, err
	}
	client, err := corev1client.NewForConfig(config)
	return ipmetrics.Options{Client: client, NodeName: f.node, DetectLeaks: true}, err
}

func (f *flags) run(ctx context.Context) error {
	opts, err := f.options()
	if err != nil {
		return err
	}
	networks, err := ipmetrics.NewSet(f.host, opts)
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	if err := registry.Register(networks); err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	fmt.Printf("serving http://%s/metrics\n", listener.Addr())
	group, err := nodekit.NewGroup([]nodekit.Part{
		{Name: "addresses", Run: networks.Run, Err: networks.Err},
		{Name: "server", Run: func(ctx context.Context) error { return cli.Serve(ctx, listener, mux) }},
	}, nodekit.Options{})
	if err != nil {
		return err
	}
	return group.Run(ctx)
}
