// Floor receives every pod through the same client, and keeps nothing.
package main

import (
	"context"
	"errors"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodekit/nodekit/internal/e2e/oom/footprint"
)

func main() {
	footprint.Main(func(ctx context.Context, client *corev1client.CoreV1Client) func() bool {
		var synced atomic.Bool
		pods, err := client.Pods(corev1.NamespaceAll).Watch(ctx, metav1.ListOptions{
			SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true,
		})
		footprint.Check(err)
		go func() {
			for event := range pods.ResultChan() {
				if event.Type == watch.Bookmark {
					synced.Store(true)
					return
				}
			}
			footprint.Check(errors.New("the watch ended before the last pod"))
		}()
		return synced.Load
	})
}
