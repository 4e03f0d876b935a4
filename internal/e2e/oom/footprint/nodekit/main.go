// Nodekit syncs with oom.Observer.Run.
package main

import (
	"context"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodekit/nodekit/internal/e2e/oom/footprint"
	"github.com/nodekit/nodekit/oom"
)

func main() {
	footprint.Main(func(ctx context.Context, client *corev1client.CoreV1Client) func() bool {
		observer, err := oom.New(oom.Options{})
		footprint.Check(err)
		go func() { footprint.Check(observer.Run(ctx, client, oom.Scope{})) }()
		return observer.HasSynced
	})
}
