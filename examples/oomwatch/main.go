// Oomwatch prints every OOM kill and memory eviction in a cluster as it happens.
//
//	go run ./examples/oomwatch -kubeconfig ~/.kube/config -since 1h
//	go run ./examples/oomwatch -kubeconfig ~/.kube/config -output json
//
// On a node, -kernel-log adds the kills that only the kernel's log shows, and
// -node keeps to that node's pods:
//
//	oomwatch -node "$NODE_NAME" -kernel-log poll -output json
//
// Replicas that are given the same -lease elect one of them to print. A new
// leader starts a little before its predecessor stopped, so it misses nothing that
// is still visible and may repeat a line: drop those by the JSON's id.
// deployment.yaml runs two replicas.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodekit/nodekit/examples/internal/cli"
	"github.com/nodekit/nodekit/examples/internal/leader"
	"github.com/nodekit/nodekit/oom"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "kubeconfig `file` (default: the pod's own credentials)")
	output     = flag.String("output", "table", "`format`: table, or json for one object a line")
	lookBack   = flag.Duration("since", 0, "also print what is still visible of this much of the past, such as 1h")
	lease      = flag.String("lease", "", "print only while holding the Lease with this `namespace/name`")
	node       = flag.String("node", "", "print only the records of the node with this `name` (default: all nodes)")
	kernelLog  = cli.KernelLogFlag()
)

func main() { cli.Main(run) }

func run(ctx context.Context) error {
	format, ok := formats[*output]
	if !ok {
		return fmt.Errorf("-output is %q: it must be table or json", *output)
	}
	if *lookBack < 0 {
		return fmt.Errorf("-since is %v: it must not be negative", *lookBack)
	}
	if *lease != "" && *kernelLog != "none" {
		return errors.New("-lease and -kernel-log do not go together: each node has a log of its own")
	}
	config, err := cli.Config(*kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.Burst = 50, 50 // 150,000 pods are 300 pages, if the server cannot stream a list
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	if *lease == "" {
		opts := oom.Options{Since: time.Now().Add(-*lookBack)}
		if opts.Kernel, err = kernelLog.Open(); err != nil {
			return err
		}
		return watch(ctx, client, opts, format)
	}
	lock, err := newLock(ctx, config, *lease)
	if err != nil {
		return err
	}
	return leader.Lead(ctx, lock, func(ctx context.Context) error {
		return watch(ctx, client, oom.Options{Since: lock.resumeFrom(time.Now().Add(-*lookBack))}, format)
	})
}

// watch prints records until ctx ends.
func watch(ctx context.Context, client oom.Client, opts oom.Options, format format) error {
	observer, err := oom.New(opts)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	result := make(chan error)
	go func() { result <- observer.Run(ctx, client, oom.Scope{Node: *node}) }()

	// The records end when Run has returned, so that none is left unprinted.
	err = format(os.Stdout, observer.Records(context.WithoutCancel(ctx)))
	stop()
	return errors.Join(err, <-result)
}
