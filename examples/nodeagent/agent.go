package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/examples/internal/cli"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

// drainTimeout leaves the conditions' final flush its share of a pod's 30 seconds.
const drainTimeout = 20 * time.Second

// An agent's data flows from kills and addresses, through monitor, to events and
// conditions.
type agent struct {
	node     string
	client   corev1client.CoreV1Interface
	registry *prometheus.Registry

	kills      *oom.Observer
	addresses  *ipmetrics.Collector
	events     *workqueuectl.Controller[oom.Record]
	conditions *condition.Manager
}

func newAgent(ctx context.Context, client, eventClient corev1client.CoreV1Interface, node, ipamDir string) (*agent, error) {
	a := &agent{node: node, client: client, registry: prometheus.NewRegistry()}
	var err error

	// Looking back a whole window keeps a restart from showing a sick node as healthy.
	if a.kills, err = oom.New(oom.Options{Since: time.Now().Add(-killWindow), Registerer: a.registry}); err != nil {
		return nil, err
	}
	if a.addresses, err = ipmetrics.New(ipamDir, ipmetrics.Options{Client: client, NodeName: node, DetectLeaks: true}); err != nil {
		return nil, err
	}
	if a.events, err = workqueuectl.New("oom-events", eventWriter(eventClient), workqueuectl.Options[oom.Record]{
		Retry: eventRetry(), Timeout: 10 * time.Second, Registerer: a.registry,
	}); err != nil {
		return nil, err
	}
	if a.conditions, err = condition.New(client.Nodes(), node, condition.Options{
		Registerer: a.registry,
		OnTransition: func(_, cur condition.Condition) {
			klog.FromContext(ctx).Info("Condition changed", "type", cur.Type, "status", cur.Status, "message", cur.Message)
		},
	}); err != nil {
		return nil, err
	}
	a.registry.MustRegister(a.addresses, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())
	return a, nil
}

// run runs every part until ctx ends or one fails. Then it stops them in the order
// that data flows, so that each can finish what the one before it handed on.
func (a *agent) run(ctx context.Context, listener net.Listener) error {
	ctx, shutDown := context.WithCancel(ctx)
	defer shutDown()
	lasting := context.WithoutCancel(ctx)
	start := func(run func(context.Context) error) (stop func() error) {
		ctx, cancel := context.WithCancel(lasting)
		result := make(chan error, 1)
		go func() {
			result <- run(ctx)
			shutDown()
		}()
		return func() error {
			cancel()
			return <-result
		}
	}

	stopKills := start(func(ctx context.Context) error { return a.kills.Run(ctx, a.client, oom.Scope{Node: a.node}) })
	stopAddresses := start(a.addresses.Run)
	stopMonitor := start(a.monitor)
	stopEvents := start(a.events.Run)
	stopConditions := start(a.conditions.Run)
	stopServer := start(func(ctx context.Context) error { return cli.Serve(ctx, listener, a.handler()) })
	klog.FromContext(ctx).Info("Agent started", "node", a.node, "address", listener.Addr().String())

	<-ctx.Done()
	draining, cancel := context.WithTimeout(lasting, drainTimeout)
	defer cancel()
	return errors.Join(stopAddresses(), stopKills(), stopMonitor(), a.events.Drain(draining), stopEvents(), stopConditions(), stopServer())
}

func (a *agent) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(a.registry, promhttp.HandlerOpts{}))
	// A part that fails ends the process, so an answer is proof of life.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "ok", http.StatusOK) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := a.ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		http.Error(w, "ok", http.StatusOK)
	})
	return mux
}

func (a *agent) ready() error {
	switch {
	case !a.kills.HasSynced():
		return errors.New("the node's pods have not been read yet")
	case !a.addresses.Snapshot().Synced:
		return errors.New("the address store has not been read")
	}
	return a.conditions.Err()
}
