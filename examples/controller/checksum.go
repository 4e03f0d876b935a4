package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/workqueuectl"
)

// checksumKey is the label that asks for a checksum, and the annotation that holds it.
const checksumKey = "nodekit.example.com/checksum"

func newInformer(client corev1client.CoreV1Interface, namespace string) cache.SharedIndexInformer {
	labelled := cache.NewFilteredListWatchFromClient(client.RESTClient(), "configmaps", namespace,
		func(options *metav1.ListOptions) { options.LabelSelector = checksumKey + "=true" })
	return cache.NewSharedIndexInformer(labelled, &corev1.ConfigMap{}, 0, nil)
}

func newController(client corev1client.ConfigMapsGetter, informer cache.SharedIndexInformer, registry prometheus.Registerer) (*workqueuectl.Controller[cache.ObjectName], error) {
	summer := checksummer{client, corev1listers.NewConfigMapLister(informer.GetIndexer())}
	controller, err := workqueuectl.New("checksum", summer.reconcile, workqueuectl.Options[cache.ObjectName]{
		Workers:    4,
		Timeout:    time.Minute,
		Registerer: registry,
	})
	if err != nil {
		return nil, err
	}
	return controller, workqueuectl.WatchSelf(controller, informer)
}

type checksummer struct {
	client corev1client.ConfigMapsGetter
	cached corev1listers.ConfigMapLister
}

func (c checksummer) reconcile(ctx context.Context, key cache.ObjectName) (workqueuectl.Result, error) {
	err := c.annotate(ctx, key)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		err = nil // it is gone, or has changed and its event is on the way
	}
	return workqueuectl.Result{}, err
}

func (c checksummer) annotate(ctx context.Context, key cache.ObjectName) error {
	configMap, err := c.cached.ConfigMaps(key.Namespace).Get(key.Name)
	if err != nil {
		return err
	}
	// fmt sorts a map's keys.
	sum := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q%q", configMap.Data, configMap.BinaryData)))
	if configMap.Annotations[checksumKey] == sum {
		return nil
	}
	configMap = configMap.DeepCopy() // the original is the cache's
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, checksumKey, sum)
	if _, err := c.client.ConfigMaps(key.Namespace).Update(ctx, configMap, metav1.UpdateOptions{}); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Annotated", "configMap", key, "checksum", sum)
	return nil
}
