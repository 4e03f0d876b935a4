// Ipexporter serves the pod IP figures of each of this machine's host-local
// networks to Prometheus. It needs no cluster, and finds new networks by itself.
//
//	go run ./examples/ipexporter -subnet kindnet=10.244.0.0/24
//	curl http://127.0.0.1:9464/metrics
//
// A network with no -subnet has every figure but capacity. Only root can read who
// owns an address; for any other user each counts as used and unreadable.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/nodekit/nodekit/examples/internal/cli"
	"github.com/nodekit/nodekit/ipmetrics"
)

func main() {
	e := &exporter{
		ranges:   map[string][]ipmetrics.Range{},
		registry: prometheus.NewRegistry(),
		running:  map[string]func(){},
	}
	flag.StringVar(&e.dataDir, "data-dir", "/var/lib/cni/networks", "host-local's `folder` of networks")
	flag.Func("subnet", "a network's subnet, as `NETWORK=CIDR`; may be repeated", e.addSubnet)
	address := flag.String("listen", "127.0.0.1:9464", "`address` on which to serve /metrics")
	cli.Main(func(ctx context.Context) error { return e.run(ctx, *address) })
}

func (e *exporter) addSubnet(value string) error {
	network, cidr, ok := strings.Cut(value, "=")
	if !ok || network == "" {
		return errors.New("want NETWORK=CIDR")
	}
	subnet, err := netip.ParsePrefix(cidr)
	e.ranges[network] = append(e.ranges[network], ipmetrics.Range{Subnet: subnet})
	return err
}

func (e *exporter) run(ctx context.Context, address string) error {
	group, ctx := errgroup.WithContext(ctx)
	if err := e.check(); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("-listen: %w", err)
	}
	fmt.Printf("serving http://%s/metrics\n", listener.Addr())

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{}))
	group.Go(func() error { return cli.Serve(ctx, listener, mux) })
	group.Go(func() error { return e.discover(ctx, group) })
	return group.Wait()
}
