// Package footprint is the frame of the programs that follow a cluster's pods until
// they have synced. Each links only its own side, as a user's program would.
package footprint

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// Main gives start a client for the kubeconfig in the first argument. Once that side
// has synced, it prints the process's status, which has its peak RSS.
func Main(start func(context.Context, *corev1client.CoreV1Client) (synced func() bool)) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Args[1])
	Check(err)
	config.ContentType, config.QPS = runtime.ContentTypeProtobuf, -1
	client, err := corev1client.NewForConfig(config)
	Check(err)
	ctx := context.Background()
	synced := start(ctx, client)
	Check(wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 5*time.Minute, true, func(context.Context) (bool, error) { return synced(), nil }))
	status, err := os.ReadFile("/proc/self/status")
	Check(err)
	fmt.Print(string(status))
}

// Check ends the program if err is not nil.
func Check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
