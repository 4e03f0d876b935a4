// Informer syncs with an informer of pods whose handler is the Vertical Pod
// Autoscaler's observer. It is spared the autoscaler's watch of Events.
package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	vpa "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/input/oom"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/e2e/oom/footprint"
)

func main() {
	footprint.Main(func(ctx context.Context, client *corev1client.CoreV1Client) func() bool {
		pods := cache.NewListWatchFromClient(client.RESTClient(), "pods", corev1.NamespaceAll, fields.Everything())
		informer := cache.NewSharedIndexInformer(pods, &corev1.Pod{}, 0, cache.Indexers{})
		registration, err := informer.AddEventHandler(vpa.NewObserver())
		footprint.Check(err)
		go informer.RunWithContext(ctx)
		return registration.HasSynced
	})
}
