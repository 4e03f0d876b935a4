package ipmetrics_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"testing/fstest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/ipmetrics"
)

func Example() {
	root, remove := sampleNode()
	defer remove()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client, registry := sampleCluster(), prometheus.NewRegistry()

	networks, err := ipmetrics.NewSet(ipmetrics.Host{Root: root}, ipmetrics.Options{
		Client:      client.CoreV1(),
		NodeName:    "node-a",
		DetectLeaks: true,
	})
	check(err)
	check(registry.Register(networks))
	go func() { check(networks.Run(ctx)) }()

	cache.WaitForCacheSync(ctx.Done(), networks.HasSynced)
	for _, snapshot := range networks.Snapshots() {
		if free, known := snapshot.IPv4.Free(); snapshot.Primary && known {
			fmt.Println(snapshot.Network, "has room for", free, "more pods")
		}
	}
	// Output: pods has room for 97 more pods
}

func ExampleDiscover() {
	root, remove := sampleNode()
	defer remove()

	networks, err := ipmetrics.Discover(ipmetrics.Host{Root: root})
	check(err)
	for _, network := range networks {
		fmt.Println(network.Name, network.Primary, network.RangeSets[0][0].End)
	}
	// Output: pods true 10.244.0.100
}

// A Collector follows one known folder. Its ranges are the Node's pod CIDRs.
func ExampleNew() {
	dataDir, remove := sampleDataDir()
	defer remove()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := sampleCluster()

	collector, err := ipmetrics.New(filepath.Join(dataDir, "pods"), ipmetrics.Options{Client: client.CoreV1(), NodeName: "node-a"})
	check(err)
	go func() { check(collector.Run(ctx)) }()

	usage := await(collector, func(s ipmetrics.Snapshot) bool { _, known := s.IPv4.Free(); return known }).IPv4
	free, _ := usage.Free()
	fmt.Println(usage.Used, "used,", free, "free")
	// Output: 2 used, 251 free
}

// With explicit ranges no cluster is needed.
func ExampleRange() {
	dataDir, remove := sampleDataDir()
	defer remove()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	collector, err := ipmetrics.New(filepath.Join(dataDir, "pods"), ipmetrics.Options{
		Ranges: []ipmetrics.Range{
			{Subnet: netip.MustParsePrefix("10.244.0.0/24"), End: netip.MustParseAddr("10.244.0.100")},
			{Subnet: netip.MustParsePrefix("fd00:10:244::/64")},
		},
	})
	check(err)
	go func() { check(collector.Run(ctx)) }()

	snapshot := await(collector, func(s ipmetrics.Snapshot) bool { return s.Synced })
	fmt.Println(snapshot.IPv4.Capacity())
	fmt.Println(snapshot.IPv6.Capacity())
	// Output:
	// 99 true
	// 18446744073709551614 true
}

// Of the two addresses on file, a pod claims only one.
func ExampleSuspect() {
	dataDir, remove := sampleDataDir()
	defer remove()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	clock := clocktest.NewFake(time.Now())

	collector, err := ipmetrics.New(filepath.Join(dataDir, "pods"), ipmetrics.Options{
		Clock: clock, Client: sampleCluster().CoreV1(), NodeName: "node-a", DetectLeaks: true,
	})
	check(err)
	go func() { check(collector.Run(ctx)) }()
	await(collector, func(s ipmetrics.Snapshot) bool { _, known := s.IPv4.Leaked(); return known })

	clock.Step(5 * time.Minute)
	for _, suspect := range collector.Snapshot().Suspects {
		fmt.Printf("%v is held by sandbox %q\n", suspect.Addr, suspect.Owner.ContainerID)
	}
	// Output: 10.244.0.3 is held by sandbox "594ccb93"
}

func ExampleNetworks() {
	dataDir, remove := sampleDataDir()
	defer remove()

	networks, err := ipmetrics.Networks(dataDir)
	check(err)
	fmt.Println(networks)
	// Output: [pods storage]
}

func sampleNode() (root string, remove func()) {
	root, err := os.MkdirTemp("", "node")
	check(err)
	check(os.CopyFS(root, fstest.MapFS{
		"etc/cni/net.d/10-pods.conflist": {Data: []byte(`{"cniVersion": "1.0.0", "name": "pods", "plugins": [
			{"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "rangeEnd": "10.244.0.100"}}]}`)},
		"var/lib/cni/networks/pods/10.244.0.2": {Data: []byte("d3d00a22\r\neth0")},
		"var/lib/cni/networks/pods/10.244.0.3": {Data: []byte("594ccb93\r\neth0")},
		"var/lib/cni/networks/storage/lock":    {},
	}))
	return root, func() { check(os.RemoveAll(root)) }
}

func sampleDataDir() (dir string, remove func()) {
	root, remove := sampleNode()
	return filepath.Join(root, "var/lib/cni/networks"), remove
}

func sampleCluster() *fake.Clientset {
	return fake.NewClientset(
		&corev1.Node{Name: "node-a", Spec: corev1.NodeSpec{PodCIDR: "10.244.0.0/24"}},
		&corev1.Pod{
			Namespace: "default", Name: "web",
			Spec:   corev1.PodSpec{NodeName: "node-a"},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "10.244.0.2"},
		},
	)
}

func await(collector *ipmetrics.Collector, ready func(ipmetrics.Snapshot) bool) ipmetrics.Snapshot {
	for {
		if snapshot := collector.Snapshot(); ready(snapshot) {
			return snapshot
		}
		<-time.After(time.Millisecond)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
