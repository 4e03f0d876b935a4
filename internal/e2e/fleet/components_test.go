package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

// components start one copy each, with metrics, and return once it is at rest.
var components = map[string]func(context.Context, *host) error{
	"condition manager":     startManager,
	"oom observer, node":    func(ctx context.Context, h *host) error { return startObserver(ctx, h, oom.Scope{Node: h.node}) },
	"oom observer, cluster": func(ctx context.Context, h *host) error { return startObserver(ctx, h, oom.Scope{}) },
	"ipmetrics collector":   startCollector,
	"controller":            startController,
}

// A host is what the copies in a probe share.
type host struct {
	client        kubernetes.Interface
	node, ipamDir string
	running       *errgroup.Group
	pods          cache.SharedIndexInformer
	managers      int
}

func (h *host) start(ctx context.Context, run func(context.Context) error, ready func() bool) error {
	h.running.Go(func() error { return run(ctx) })
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, testbed.Patience, true, func(context.Context) (bool, error) { return ready(), nil })
}

// startManager gives each copy a Node of its own, or each would hear the
// heartbeats of all.
func startManager(ctx context.Context, h *host) error {
	node := managedNode(h.node, h.managers)
	h.managers++
	manager, err := condition.New(h.client.CoreV1().Nodes(), node, condition.Options{Registerer: prometheus.NewRegistry()})
	if err != nil {
		return err
	}
	for _, typ := range conditionTypes {
		err = errors.Join(err, manager.Set(condition.Condition{Type: typ, Status: corev1.ConditionFalse, Reason: "Checked"}))
	}
	return errors.Join(err, h.start(ctx, manager.Run, func() bool { return manager.Flush(ctx) == nil }))
}

func managedNode(prefix string, i int) string { return fmt.Sprint(prefix, "-", i) }

func startObserver(ctx context.Context, h *host, scope oom.Scope) error {
	observer, err := oom.New(oom.Options{Registerer: prometheus.NewRegistry()})
	if err != nil {
		return err
	}
	return h.start(ctx, func(ctx context.Context) error { return observer.Run(ctx, h.client.CoreV1(), scope) }, observer.HasSynced)
}

func startCollector(ctx context.Context, h *host) error {
	collector, err := ipmetrics.New(h.ipamDir, ipmetrics.Options{Client: h.client.CoreV1(), NodeName: h.node, DetectLeaks: true})
	if err != nil {
		return err
	}
	return h.start(ctx, collector.Run, func() bool {
		usage := collector.Snapshot().IPv4
		_, hasCapacity := usage.Capacity()
		_, hasPods := usage.Leaked()
		return usage.Used == podsOnNode && hasCapacity && hasPods
	})
}

// startController handles every pod once. The informer is the caller's, and shared.
func startController(ctx context.Context, h *host) error {
	if h.pods == nil {
		h.pods = corev1informers.NewPodInformer(h.client, metav1.NamespaceAll, 0, nil)
		go h.pods.RunWithContext(ctx)
	}
	reconcile := func(context.Context, cache.ObjectName) (workqueuectl.Result, error) {
		return workqueuectl.Result{}, nil
	}
	controller, err := workqueuectl.New("pods", reconcile, workqueuectl.Options[cache.ObjectName]{Registerer: prometheus.NewRegistry()})
	if err != nil {
		return err
	}
	if err := workqueuectl.WatchSelf(controller, h.pods); err != nil {
		return err
	}
	return h.start(ctx, controller.Run, controller.HasSynced)
}
