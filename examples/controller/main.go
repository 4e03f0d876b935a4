// Controller keeps a checksum of their data in an annotation of the ConfigMaps
// that ask for one with a label.
//
//	kubectl apply -f examples/controller/rbac.yaml
//	go run ./examples/controller -kubeconfig ~/.kube/config
//	kubectl -n nodekit create configmap demo --from-literal colour=blue
//	kubectl -n nodekit label configmap demo nodekit.example.com/checksum=true
//
// Replicas elect a leader through a Lease in the same namespace. Give each its
// own -listen address if they share a machine.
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
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/examples/internal/cli"
	"github.com/nodekit/nodekit/examples/internal/leader"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "kubeconfig `file` (default: the pod's own credentials)")
	namespace  = flag.String("namespace", "nodekit", "`namespace` of the ConfigMaps and the Lease")
	listen     = flag.String("listen", "127.0.0.1:8080", "`address` to serve /metrics and /readyz on")
)

func main() { cli.Main(run) }

func run(ctx context.Context) error {
	if len(validation.IsDNS1123Label(*namespace)) > 0 {
		return fmt.Errorf("-namespace is %q: it must be a namespace's name", *namespace)
	}
	config, err := cli.Config(*kubeconfig)
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	lock, err := leader.NewLock(ctx, config, *namespace, "controller")
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	informer := newInformer(client, *namespace)
	controller, err := newController(client, informer, registry)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *listen)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	mux := http.NewServeMux()

	// The informer runs on a standby too, so that it takes over with a full cache.
	// The controller has no Drain: the next leader lists every ConfigMap again.
	group, err := nodekit.NewGroup([]nodekit.Part{
		informerPart(informer),
		leader.Part("controller", lock, controller.Run, controller.Err),
		{Name: "server", Run: func(ctx context.Context) error { return cli.Serve(ctx, listener, mux) }},
	}, nodekit.Options{})
	if err != nil {
		return err
	}
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := group.Err(); err != nil {
			http.Error(w, cli.Printable(err.Error()), http.StatusServiceUnavailable)
		}
	})
	return group.Run(ctx)
}

func informerPart(informer cache.SharedInformer) nodekit.Part {
	return nodekit.Part{
		Name: "informer",
		Run: func(ctx context.Context) error {
			informer.RunWithContext(ctx)
			return nil
		},
		Err: func() error {
			if !informer.HasSynced() {
				return errors.New("the initial list has not arrived")
			}
			return nil
		},
	}
}
