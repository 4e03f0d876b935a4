package workqueuectl_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsinformers "k8s.io/client-go/informers/apps/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

// ownWriteWindow is the second after a failure in which an event may be the
// handler's own, and a margin for the run to end.
const ownWriteWindow = 2 * time.Second

type nameOptions = workqueuectl.Options[cache.ObjectName]

func timeAnnotation() []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/failed-at":%q}}}`, time.Now().Format(time.RFC3339Nano))
}

// A patcher annotates an object with the time, and returns its new generation.
type patcher func(context.Context, cache.ObjectName) (generation int64, err error)

func patchConfigMap(ctx context.Context, key cache.ObjectName) (int64, error) {
	_, err := cluster.Client.CoreV1().ConfigMaps(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, timeAnnotation(), metav1.PatchOptions{})
	return 0, err
}

func patchDeployment(ctx context.Context, key cache.ObjectName) (int64, error) {
	obj, err := cluster.Client.AppsV1().Deployments(key.Namespace).Patch(ctx, key.Name, types.MergePatchType, timeAnnotation(), metav1.PatchOptions{})
	return obj.Generation, err
}

// checkOwnWrites runs a handler that patches its object and returns failure. It
// returns the last generation that the handler saw.
func checkOwnWrites(t *testing.T, informer cache.SharedInformer, patch patcher, failure error) int64 {
	t.Helper()
	var writes, generation atomic.Int64
	c, err := workqueuectl.New("test", func(ctx context.Context, key cache.ObjectName) (workqueuectl.Result, error) {
		latest, err := patch(ctx, key)
		if err != nil {
			return workqueuectl.Result{}, err
		}
		generation.Store(latest)
		writes.Add(1)
		return workqueuectl.Result{}, failure
	}, nameOptions{})
	testbed.Check(t, err)
	testbed.Check(t, workqueuectl.WatchSelf(c, informer))
	runInformer(t, informer)
	testbed.Go(t, c.Run)
	awaitSync(t, c)

	time.Sleep(4 * time.Second)
	if n := writes.Load(); n >= 10 {
		t.Errorf("%d writes in 4 s", n)
	} else {
		t.Logf("%d writes in 4 s", n)
	}
	testbed.Eventually(t, func() error {
		if n := writes.Load(); n < 3 {
			return fmt.Errorf("the event of write %d was lost", n)
		}
		return nil
	})
	return generation.Load()
}

func TestAFailingHandlersOwnWritesDoNotWakeIt(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]error{"transient": errors.New("no"), "permanent": backoff.Permanent(errors.New("no"))} {
		t.Run("ConfigMap, "+name, func(t *testing.T) {
			t.Parallel()
			objects := newConfigMaps(t)
			objects.create(configMap("a", "1"))
			checkOwnWrites(t, coreinformers.NewConfigMapInformer(cluster.Client, objects.namespace, 0, nil), patchConfigMap, failure)
		})
		t.Run("Deployment, "+name, func(t *testing.T) {
			t.Parallel()
			namespace, labels := cluster.Namespace(t), map[string]string{"app": "a"}
			_, err := cluster.Client.AppsV1().Deployments(namespace).Create(t.Context(), &appsv1.Deployment{Name: "a", Spec: appsv1.DeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: corev1.PodTemplateSpec{Labels: labels, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a", Image: "a"}}}},
			}}, metav1.CreateOptions{})
			testbed.Check(t, err)
			informer := appsinformers.NewDeploymentInformer(cluster.Client, namespace, 0, nil)
			if generation := checkOwnWrites(t, informer, patchDeployment, failure); generation < 3 {
				t.Errorf("the generation is %d, so an annotation does not raise it", generation)
			}
		})
	}
}

// Each ConfigMap's handler fails, and notes that on the ConfigMap, until the Secret
// is right or the ConfigMap does without it.
func TestAMendedSecretOrConfigMapIsActedOnWithin5Seconds(t *testing.T) {
	t.Parallel()
	const dependents = 20
	objects := newConfigMaps(t)
	secrets := cluster.Client.CoreV1().Secrets(objects.namespace)
	secret, err := secrets.Create(t.Context(), &corev1.Secret{Name: "token"}, metav1.CreateOptions{})
	testbed.Check(t, err)
	var keys []cache.ObjectName
	for i := range dependents {
		objects.create(configMap(fmt.Sprint(i), "needs-token"))
		keys = append(keys, cache.NewObjectName(objects.namespace, fmt.Sprint(i)))
	}

	configMapInformer := coreinformers.NewConfigMapInformer(cluster.Client, objects.namespace, 0, nil)
	secretInformer := coreinformers.NewSecretInformer(cluster.Client, objects.namespace, 0, nil)
	var succeeded sync.Map
	reconcile := func(ctx context.Context, key cache.ObjectName) (workqueuectl.Result, error) {
		obj, objErr := corelisters.NewConfigMapLister(configMapInformer.GetIndexer()).ConfigMaps(key.Namespace).Get(key.Name)
		token, tokenErr := corelisters.NewSecretLister(secretInformer.GetIndexer()).Secrets(key.Namespace).Get("token")
		if err := errors.Join(objErr, tokenErr); err != nil {
			return workqueuectl.Result{}, err
		}
		if obj.Labels["state"] == "needs-token" && len(token.Data) == 0 {
			_, err := patchConfigMap(ctx, key)
			return workqueuectl.Result{}, errors.Join(errors.New("the token is empty"), err)
		}
		succeeded.Store(key, true)
		return workqueuectl.Result{}, nil
	}
	// A long first delay stands for the backoff of a key that has failed for long.
	c, err := workqueuectl.New("test", reconcile, nameOptions{Retry: backoff.Policy{Initial: time.Hour}})
	testbed.Check(t, err)
	testbed.Check(t, workqueuectl.WatchSelf(c, configMapInformer))
	testbed.Check(t, workqueuectl.WatchMapped(c, secretInformer, func(*corev1.Secret) []cache.ObjectName { return keys }))
	runInformer(t, configMapInformer)
	runInformer(t, secretInformer)
	testbed.Go(t, c.Run)
	awaitSync(t, c)
	time.Sleep(ownWriteWindow)

	awaitSuccess := func(what string, keys []cache.ObjectName) {
		mended := time.Now()
		testbed.Eventually(t, func() error {
			for _, key := range keys {
				if _, ok := succeeded.Load(key); !ok {
					return fmt.Errorf("%v is %+v", key, c.Status(key))
				}
			}
			return nil
		})
		if took := time.Since(mended); took > 5*time.Second {
			t.Errorf("the mended %s took %v", what, took)
		} else {
			t.Logf("the mended %s took %v", what, took)
		}
	}
	objects.update(configMap("0", "needs-nothing"))
	awaitSuccess("ConfigMap", keys[:1])
	secret.Data = map[string][]byte{"token": []byte("right")}
	_, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	testbed.Check(t, err)
	awaitSuccess("Secret", keys)
	testbed.Check(t, c.Err())
}

func TestErrSaysThatARealInformerHasStopped(t *testing.T) {
	t.Parallel()
	informer := coreinformers.NewConfigMapInformer(cluster.Client, cluster.Namespace(t), 0, nil)
	c, err := workqueuectl.New("test", succeed, managerOptions{})
	testbed.Check(t, err)
	testbed.Check(t, workqueuectl.WatchSelf(c, informer))
	stopInformer := runInformer(t, informer)
	testbed.Go(t, c.Run)
	testbed.Eventually(t, c.Err)
	stopInformer()
	testkit.ErrorContains(t, c.Err(), "the informer has stopped")
}
