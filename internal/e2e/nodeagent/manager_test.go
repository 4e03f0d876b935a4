package nodeagent_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/backoff/httpbackoff"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/ipmetrics"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

// onEveryNode is a Runnable that does not wait to be elected.
type onEveryNode func(context.Context) error

func (run onEveryNode) Start(ctx context.Context) error { return run(ctx) }
func (onEveryNode) NeedLeaderElection() bool            { return false }

func addToManager(mgr manager.Manager, group *nodekit.Group) error {
	if err := mgr.AddReadyzCheck("nodekit", func(*http.Request) error { return group.Err() }); err != nil {
		return err
	}
	return mgr.Add(onEveryNode(group.Run))
}

func TestAllComponentsRunInAManagerAndOnlyTheControllerNeedsTheLease(t *testing.T) {
	n, address := newNode(t), testbed.FreeAddress(t)
	n.startPod()
	leases := cluster.Client.CoordinationV1().Leases(n.namespace)
	_, err := leases.Create(t.Context(), &coordinationv1.Lease{
		Name: "leader",
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600))},
	}, metav1.CreateOptions{})
	testbed.Check(t, err)

	config := rest.CopyConfig(cluster.Config)
	hosts, err := httpbackoff.New(httpbackoff.Options{})
	testbed.Check(t, err)
	config.Wrap(hosts.Wrap)
	mgr, err := manager.New(config, manager.Options{
		Cache:          ctrlcache.Options{DefaultNamespaces: map[string]ctrlcache.Config{n.namespace: {}}},
		Metrics:        metricsserver.Options{BindAddress: address},
		LeaderElection: true, LeaderElectionNamespace: n.namespace, LeaderElectionID: "leader",
	})
	testbed.Check(t, err)
	core := testbed.NewClient(t, config).CoreV1()

	// The manager's informers hold every Node, and every pod of the namespace.
	nodes, err := mgr.GetCache().GetInformer(t.Context(), &corev1.Node{})
	testbed.Check(t, err)
	pods, err := mgr.GetCache().GetInformer(t.Context(), &corev1.Pod{})
	testbed.Check(t, err)

	conditions, err := condition.New(core.Nodes(), n.name, condition.Options{Informer: nodes, Registerer: metrics.Registry})
	testbed.Check(t, err)
	addresses, err := ipmetrics.NewSet(ipmetrics.Host{Root: n.root}, ipmetrics.Options{NodeName: n.name, Nodes: nodes, Pods: pods})
	testbed.Check(t, err)
	testbed.Check(t, metrics.Registry.Register(addresses))
	kills, err := oom.New(oom.Options{Since: n.pods[0].CreationTimestamp.Time, Registerer: metrics.Registry})
	testbed.Check(t, err)
	controller, err := workqueuectl.New("kills", func(_ context.Context, record oom.Record) (workqueuectl.Result, error) {
		return workqueuectl.Result{}, conditions.Set(condition.Condition{Type: "Handled", Status: corev1.ConditionTrue, Message: record.Pod})
	}, workqueuectl.Options[oom.Record]{Registerer: prometheus.WrapRegistererWithPrefix("myagent_", metrics.Registry)})
	testbed.Check(t, err)

	group, err := nodekit.NewGroup([]nodekit.Part{
		{Name: "addresses", Run: addresses.Run, Err: addresses.Err},
		{Name: "kills", Run: func(ctx context.Context) error { return kills.RunFrom(ctx, oom.Scope{Node: n.name}, pods) }, Err: kills.Err},
		{Name: "records", Run: func(ctx context.Context) error {
			for record := range kills.Records(ctx) {
				controller.Add(record)
			}
			return nil
		}},
		{Name: "conditions", Run: conditions.Run, Err: conditions.Err},
	}, nodekit.Options{})
	testbed.Check(t, err)
	testbed.Check(t, addToManager(mgr, group))
	testbed.Check(t, mgr.Add(manager.RunnableFunc(controller.Run))) // only on the leader
	stop := testbed.Go(t, mgr.Start)

	testbed.Check(t, conditions.Set(condition.Condition{Type: "Running", Status: corev1.ConditionTrue}))
	n.awaitCondition("Running", corev1.ConditionTrue, "")
	testbed.Eventually(t, group.Err)
	n.kill(0)
	awaitMetrics(t, address, `nodekit_ip_addresses_free{family="ipv4",network="pods"} 12`,
		fmt.Sprintf(`nodekit_oom_records_total{kind="OOMKilled",namespace=%q} 1`, n.namespace), `myagent_workqueue_adds_total{name="kills"} 1`)

	testbed.Check(t, leases.Delete(t.Context(), "leader", metav1.DeleteOptions{}))
	n.awaitCondition("Handled", corev1.ConditionTrue, "pod-0")

	testbed.Check(t, conditions.Set(condition.Condition{Type: "Running", Status: corev1.ConditionFalse}))
	if stop(); n.condition("Running").Status != corev1.ConditionFalse {
		t.Error("the last value was not stored when the manager stopped")
	}
}
