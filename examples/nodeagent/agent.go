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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/examples/internal/cli"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

// A setup is what the agent runs on: a real node, or the demo's.
type setup struct {
	node                string
	client, eventClient corev1client.CoreV1Interface
	host                ipmetrics.Host
	ipamDir             string        // if set, the one folder to follow in place of the host's networks
	kernel              oom.KernelLog // may be nil
	listener            net.Listener
}

// runAgent puts the parts together, and runs them until ctx ends or one fails.
//
//	CNI files, Node, pods ──► addresses ──► check ───────┬──► conditions
//	kernel log, pods ───────► kills ──────► kill count ──┘
//	                                            └───────────► events
func runAgent(ctx context.Context, s setup) error {
	log, registry := klog.FromContext(ctx), prometheus.NewRegistry()
	node, nodeErr := nodekit.WatchNode(s.client.Nodes(), s.node, nodekit.WatchOptions{})
	pods, podsErr := nodekit.WatchPods(s.client.Pods(metav1.NamespaceAll), s.node, nodekit.WatchOptions{})
	if err := errors.Join(nodeErr, podsErr); err != nil {
		return err
	}
	addresses, addressesErr := newAddresses(s.host, s.ipamDir, ipmetrics.Options{NodeName: s.node, Nodes: node, Pods: pods})
	kills, killsErr := oom.New(oom.Options{Since: time.Now().Add(-killWindow), Kernel: s.kernel, Registerer: registry})
	events, eventsErr := workqueuectl.New("oom-events", eventWriter(s.eventClient), workqueuectl.Options[oom.Record]{
		Retry: eventRetry(), Timeout: 10 * time.Second, Registerer: registry,
	})
	conditions, conditionsErr := condition.New(s.client.Nodes(), s.node, condition.Options{
		Informer: node, Registerer: registry,
		OnTransition: func(_, cur condition.Condition) {
			log.Info("Condition changed", "type", cur.Type, "status", cur.Status, "message", cur.Message)
		},
	})
	if err := errors.Join(addressesErr, killsErr, eventsErr, conditionsErr); err != nil {
		return err
	}
	if err := conditions.AddCheck(addresses.pressureCheck()); err != nil {
		return err
	}
	counter, err := newKillCounter(kills, pods, events, conditions)
	if err != nil {
		return err
	}
	registry.MustRegister(addresses, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collectors.NewGoCollector())

	// They stop in this order, so each can finish what those before it have handed on.
	var group *nodekit.Group
	group, err = nodekit.NewGroup([]nodekit.Part{
		{Name: "pods", Run: pods.Run, Err: pods.Err},
		{Name: "addresses", Run: addresses.Run, Err: addresses.Err},
		{Name: "kills", Run: func(ctx context.Context) error { return kills.RunFrom(ctx, oom.Scope{Node: s.node}, pods) }, Err: kills.Err},
		{Name: "kill count", Run: counter.run},
		{Name: "events", Run: events.Run, Drain: events.Drain, Err: events.Err},
		{Name: "conditions", Run: conditions.Run, Err: conditions.Err},
		{Name: "node", Run: node.Run, Err: node.Err}, // the conditions are repaired to the end
		{Name: "server", Run: func(ctx context.Context) error { return cli.Serve(ctx, s.listener, handler(registry, group)) }},
	}, nodekit.Options{})
	if err != nil {
		return err
	}
	log.Info("Agent started", "node", s.node, "address", s.listener.Addr().String())
	return group.Run(ctx)
}

func handler(metrics prometheus.Gatherer, group *nodekit.Group) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	// A part that fails ends the process, so an answer is proof of life.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "ok", http.StatusOK) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := group.Err(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		http.Error(w, "ok", http.StatusOK)
	})
	return mux
}
