package fleet_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// A probe is the test binary in a process of its own, which runs one kind of
// component and nothing else.
var probe = flag.String("probe", "", "internal: measure that component and run no tests")

// copies is how many a probe runs, so that the runtime's noise is divided too.
const copies = 20

// A footprint is what one copy of a component costs at rest.
type footprint struct {
	HeapBytes, StackBytes, Goroutines float64
	CPUPerMinute                      time.Duration
}

func (f footprint) String() string {
	return fmt.Sprintf("heap %.1f KiB, stacks %.1f KiB, %.1f goroutines, CPU %v a minute",
		f.HeapBytes/1024, f.StackBytes/1024, f.Goroutines, f.CPUPerMinute.Round(time.Microsecond))
}

// runProbe prints a footprint. args are a kubeconfig, a Node and its address folder.
func runProbe(name string, args []string) error {
	start, known := components[name]
	if !known || len(args) != 3 {
		return errors.New("-probe is for the tests' own use")
	}
	config, err := clientcmd.BuildConfigFromFlags("", args[0])
	if err != nil {
		return err
	}
	config.QPS, config.ContentType = -1, apiruntime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	h := &host{client: client, node: args[1], ipamDir: args[2], running: new(errgroup.Group)}
	result, err := measure(func() error { return start(ctx, h) })
	stop()
	if err := errors.Join(err, h.running.Wait()); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

func measure(startCopy func() error) (footprint, error) {
	// The first copy pays for what all share: the connection, codecs, an informer.
	if err := startCopy(); err != nil {
		return footprint{}, err
	}
	before := held()
	for range copies {
		if err := startCopy(); err != nil {
			return footprint{}, err
		}
	}
	after := held()
	cpu, err := idleCPU()
	return footprint{
		HeapBytes:    (after.HeapBytes - before.HeapBytes) / copies,
		StackBytes:   (after.StackBytes - before.StackBytes) / copies,
		Goroutines:   (after.Goroutines - before.Goroutines) / copies,
		CPUPerMinute: perMinute(cpu) / (copies + 1),
	}, err
}

// held returns the memory and goroutines of the whole process.
func held() footprint {
	time.Sleep(time.Second) // for the last watches to open
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return footprint{HeapBytes: float64(stats.HeapAlloc), StackBytes: float64(stats.StackInuse), Goroutines: float64(runtime.NumGoroutine())}
}

// idleCPU returns the CPU time that the whole process uses in -idle.
func idleCPU() (time.Duration, error) {
	var before, after syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &before)
	time.Sleep(*idle)
	err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()), err
}

func perMinute(cpu time.Duration) time.Duration { return time.Duration(float64(cpu) / idle.Minutes()) }
