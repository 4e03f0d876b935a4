package workqueuectl_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/workqueuectl"
)

// record runs a controller whose Deleted fails twice for each object.
func record[T metav1.Object](t *testing.T, informer cache.SharedInformer) *calls {
	t.Helper()
	seen := newCalls()
	state := func(obj T) string { return obj.GetLabels()["state"] }
	c, err := workqueuectl.ForObjects("test", informer, workqueuectl.Handler[T]{
		Created: func(_ context.Context, obj T) error {
			seen.note(obj.GetName(), "created "+state(obj))
			return nil
		},
		Updated: func(_ context.Context, old, cur T) error {
			seen.note(cur.GetName(), "updated "+state(old)+" "+state(cur))
			return nil
		},
		Deleted: func(_ context.Context, last T) error {
			if seen.note(last.GetName(), "deleted "+state(last)) <= 2 {
				return errors.New("not yet")
			}
			return nil
		},
	}, workqueuectl.Options[cache.ObjectName]{Workers: 4})
	testbed.Check(t, err)
	runInformer(t, informer)
	testbed.Go(t, c.Run)
	awaitSync(t, c)
	return seen
}

// recordEveryType records through a typed, an unstructured and a metadata-only
// informer, which all resync every second.
func recordEveryType(t *testing.T, proxy *testbed.Proxy, namespace string) []*calls {
	t.Helper()
	resource := corev1.SchemeGroupVersion.WithResource("configmaps")
	return []*calls{
		record[*corev1.ConfigMap](t, coreinformers.NewConfigMapInformer(
			testbed.NewClient(t, proxy.Config), namespace, time.Second, nil)),
		record[*unstructured.Unstructured](t, dynamicinformer.NewFilteredDynamicInformer(
			dynamic.NewForConfigOrDie(proxy.Config), resource, namespace, time.Second, nil, nil).Informer()),
		record[*metav1.PartialObjectMetadata](t, metadatainformer.NewFilteredMetadataInformer(
			metadata.NewForConfigOrDie(proxy.Config), resource, namespace, time.Second, nil, nil).Informer()),
	}
}

func TestADeleteAndRecreateIsDeletedThenCreatedThroughFailures(t *testing.T) {
	t.Parallel()
	objects := newConfigMaps(t)
	objects.create(configMap("a", "1"))
	recorders := recordEveryType(t, testbed.NewProxy(t, cluster.Config), objects.namespace)

	objects.update(configMap("a", "2"))
	for _, seen := range recorders {
		seen.await(t, "a", "created 1", "updated 1 2")
	}
	objects.delete("a")
	objects.create(configMap("a", "new"))
	for _, seen := range recorders {
		seen.await(t, "a", "created 1", "updated 1 2", "deleted 2", "deleted 2", "deleted 2", "created new")
	}
}

func TestAForcedRelistTellsWhatHappenedMeanwhileAndNothingElse(t *testing.T) {
	t.Parallel()
	objects := newConfigMaps(t)
	for _, name := range []string{"same", "changed", "gone", "replaced"} {
		objects.create(configMap(name, "1"))
	}
	proxy := testbed.NewProxy(t, cluster.Config)
	recorders := recordEveryType(t, proxy, objects.namespace)

	accept := proxy.Refuse(t)
	objects.update(configMap("changed", "2"))
	objects.update(configMap("changed", "3"))
	objects.update(configMap("gone", "unseen")) // a watch would deliver this, and a relist cannot
	objects.delete("gone")
	objects.delete("replaced")
	objects.create(configMap("replaced", "new"))
	proxy.Inject(testbed.ExpireWatches)
	accept()

	for _, seen := range recorders {
		seen.await(t, "changed", "created 1", "updated 1 3")
		seen.await(t, "gone", "created 1", "deleted 1", "deleted 1", "deleted 1")
		seen.await(t, "replaced", "created 1", "deleted 1", "deleted 1", "deleted 1", "created new")
		seen.await(t, "same", "created 1")
	}
}

func TestAnInformerOfTheWrongTypeStopsRunWithAClearError(t *testing.T) {
	t.Parallel()
	objects := newConfigMaps(t)
	objects.create(configMap("a", "1"))
	informer := coreinformers.NewConfigMapInformer(cluster.Client, objects.namespace, 0, nil)
	c, err := workqueuectl.ForObjects("test", informer, workqueuectl.Handler[*corev1.Secret]{
		Created: func(context.Context, *corev1.Secret) error { return nil },
	}, workqueuectl.Options[cache.ObjectName]{})
	testbed.Check(t, err)
	runInformer(t, informer)

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	if err := c.Run(ctx); err == nil || !strings.Contains(err.Error(), "delivers *v1.ConfigMap where *v1.Secret is wanted") {
		t.Errorf("Run returned %v", err)
	}
}
