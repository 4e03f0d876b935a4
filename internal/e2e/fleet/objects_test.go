package fleet_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	corev1informers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/workqueuectl"
)

const controllerClient = "the controller"

// objects is a ConfigMap for each Node, and a controller that answers each value
// with a receipt. The receipts go through the proxy, so faults make keys fail.
type objects struct {
	namespace  string
	names      []string
	client     kubernetes.Interface
	informer   cache.SharedIndexInformer
	controller *workqueuectl.Controller[cache.ObjectName]

	mu            sync.Mutex
	want, handled map[string]string // each name's value; empty once deleted
	changes       int
}

func newObjects(t *testing.T, tr *traffic, names []string) *objects {
	t.Helper()
	o := &objects{
		namespace: cluster.Namespace(t), names: names,
		client: tr.connect(t, controllerClient, 1, 100),
		want:   map[string]string{}, handled: map[string]string{},
	}
	times(t, len(names), func(ctx context.Context, i int) error { return o.put(ctx, names[i]) })
	o.informer = corev1informers.NewConfigMapInformer(o.client, o.namespace, 0, nil) // no resync, which would hide a lost key
	var err error
	o.controller, err = workqueuectl.New("receipts", o.reconcile, workqueuectl.Options[cache.ObjectName]{Workers: 4, Timeout: 10 * time.Second})
	testbed.Check(t, err)
	testbed.Check(t, workqueuectl.WatchSelf(o.controller, o.informer))
	return o
}

func (o *objects) start(t *testing.T) {
	t.Helper()
	testbed.Go(t, func(ctx context.Context) error {
		o.informer.RunWithContext(ctx)
		return nil
	})
	testbed.Go(t, o.controller.Run)
}

func (o *objects) reconcile(ctx context.Context, key cache.ObjectName) (workqueuectl.Result, error) {
	var value string
	if object, err := corev1listers.NewConfigMapLister(o.informer.GetIndexer()).ConfigMaps(key.Namespace).Get(key.Name); err == nil {
		if value = object.Data["value"]; object.Data["receipt"] != value {
			patch := fmt.Appendf(nil, `{"data":{"receipt":%q}}`, value)
			if _, err := o.client.CoreV1().ConfigMaps(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
				return workqueuectl.Result{}, err
			}
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.handled[key.Name] = value
	return workqueuectl.Result{}, nil
}

func (o *objects) change(ctx context.Context) error {
	name := o.names[rand.N(len(o.names))]
	if rand.N(5) == 0 {
		return o.remove(ctx, name)
	}
	return o.put(ctx, name)
}

// put creates or updates the object, with a value that none has had before.
func (o *objects) put(ctx context.Context, name string) error {
	o.mu.Lock()
	o.changes++
	o.want[name] = strconv.Itoa(o.changes)
	object := corev1apply.ConfigMap(name, o.namespace).WithData(map[string]string{"value": o.want[name]})
	o.mu.Unlock()
	return insist(func() error {
		_, err := cluster.Client.CoreV1().ConfigMaps(o.namespace).Apply(ctx, object, metav1.ApplyOptions{FieldManager: "test"})
		return err
	})
}

func (o *objects) remove(ctx context.Context, name string) error {
	o.mu.Lock()
	o.changes++
	o.want[name] = ""
	o.mu.Unlock()
	return insist(func() error {
		err := cluster.Client.CoreV1().ConfigMaps(o.namespace).Delete(ctx, name, metav1.DeleteOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

// check fails unless every key was last handled in its last state, and every
// receipt is stored.
func (o *objects) check(ctx context.Context) error {
	if err := o.checkHandled(); err != nil {
		return err
	}
	list, err := cluster.Client.CoreV1().ConfigMaps(o.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, object := range list.Items {
		if object.Data["receipt"] != object.Data["value"] {
			return fmt.Errorf("%s has %v", object.Name, object.Data)
		}
	}
	return nil
}

func (o *objects) checkHandled() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, want := range o.want {
		if got := o.handled[name]; got != want {
			return fmt.Errorf("%s was last handled with %q, want %q", name, got, want)
		}
	}
	return nil
}
