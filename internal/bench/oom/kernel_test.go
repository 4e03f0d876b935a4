//go:build linux

package oom_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/euank/go-kmsg-parser/kmsgparser"
	"github.com/go-logr/logr"
	"github.com/google/cadvisor/utils/oomparser"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

// realReport returns the first report of a capture: about 120 records, and a kill of
// one process.
func realReport(b *testing.B) (records []string) {
	b.Helper()
	log, err := os.ReadFile("../../../oom/testdata/kernel/07-burst/kmsg.txt")
	testkit.Check(b, err)
	for line := range strings.Lines(string(log)) {
		if records = append(records, line); strings.Contains(line, "Killed process") {
			return records
		}
	}
	b.Fatal("the capture has no kill")
	return nil
}

// A replay gives the same records again and again, one for each Read as the device does.
type replay struct {
	*oomcase.KernelLog // for when the records have run out
	records            []string
	next, total        int
	start              chan struct{}
}

func (r *replay) Read(buffer []byte) (int, error) {
	if r.next == 0 {
		<-r.start
	}
	if r.next == r.total {
		return r.KernelLog.Read(buffer)
	}
	r.next++
	return copy(buffer, r.records[(r.next-1)%len(r.records)]), nil
}

// messages stands in for the reader under cAdvisor's parser, which opens nothing but
// /dev/kmsg. The records are split beforehand, so the peer is spared that work.
type messages struct {
	kmsgparser.Parser
	channel chan kmsgparser.Message
}

func (m messages) Parse() <-chan kmsgparser.Message { return m.channel }
func (m messages) Close() error                     { return nil }

// One operation is a report that gives a record, after so many lines of other things.
func BenchmarkOOMKernelLog(b *testing.B) {
	for _, others := range []int{0, 1000} {
		var records []string
		for i := range others {
			records = append(records, oomcase.Kmsg(0, fmt.Sprintf("cni0: port %d(veth%08x) entered forwarding state", i%200, i*7919)))
		}
		records = append(records, realReport(b)...)
		b.Run(fmt.Sprintf("otherLines=%d/impl=nodekit", others), func(b *testing.B) { readWithObserver(b, records) })
		b.Run(fmt.Sprintf("otherLines=%d/impl=cadvisor", others), func(b *testing.B) { readWithCAdvisor(b, records) })
	}
}

func readWithObserver(b *testing.B, records []string) {
	b.Helper()
	_, cgroup, _ := strings.Cut(records[len(records)-2], "task_memcg=/kubepods/burstable/pod")
	cgroup, _, _ = strings.Cut(cgroup, ",")
	pod := oomcase.Pod("shop", "a")
	podUID, id, _ := strings.Cut(cgroup, "/")
	pod.UID, pod.Status.ContainerStatuses[0].ContainerID = types.UID(podUID), "containerd://"+id

	// A kill is settled by the next in its container, so it takes one more.
	log := &replay{KernelLog: oomcase.NewKernelLog(time.Now()), records: records, total: (b.N + 1) * len(records), start: make(chan struct{})}
	observer := runWithLog(b, log, fake.NewSimpleClientset(pod))
	b.ResetTimer()
	close(log.start)
	left := b.N
	for range observer.Records(b.Context()) {
		if left--; left == 0 {
			break
		}
	}
	b.StopTimer()
}

func runWithLog(b *testing.B, log oom.KernelLog, client *fake.Clientset) *oom.Observer {
	b.Helper()
	observer, err := oom.New(oom.Options{Kernel: log, MaxPending: b.N + 1})
	testkit.Check(b, err)
	testkit.Start(b.Context(), b, func(ctx context.Context) error { return observer.Run(ctx, client.CoreV1(), oom.Scope{Node: "node-a"}) })
	awaitSync(b, observer.HasSynced)
	return observer
}

func readWithCAdvisor(b *testing.B, records []string) {
	b.Helper()
	klog.SetLogger(logr.Discard()) // it logs an error when its input ends
	defer klog.ClearLogger()
	split := make([]kmsgparser.Message, len(records))
	for i, record := range records {
		_, split[i].Message, _ = strings.Cut(record, ";")
	}
	source := messages{channel: make(chan kmsgparser.Message, 1000)}
	var parser oomparser.OomParser
	field := reflect.ValueOf(&parser).Elem().FieldByName("parser")
	reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().Set(reflect.ValueOf(source))
	kills := make(chan *oomparser.OomInstance, 1000)
	b.ResetTimer()
	go func() {
		defer close(source.channel)
		for n := range b.N * len(split) {
			source.channel <- split[n%len(split)]
		}
	}()
	go func() {
		defer close(kills)
		parser.StreamOoms(kills)
	}()
	found := 0
	for range kills {
		found++
	}
	if found != b.N {
		b.Fatalf("it found %d kills of %d", found, b.N)
	}
}

// The time is from the write of a group kill's report, into a pipe in place of the
// device, to the consumer's record. The node has 110 pods.
func BenchmarkOOMGroupKillToRecord(b *testing.B) {
	b.Run("impl=nodekit", func(b *testing.B) {
		path := filepath.Join(b.TempDir(), "kmsg")
		testkit.Check(b, syscall.Mkfifo(path, 0o600))
		pipe, err := os.OpenFile(path, os.O_RDWR, 0)
		testkit.Check(b, err)
		b.Cleanup(func() { testkit.Check(b, pipe.Close()) })
		log, err := oom.OpenKernelLog(path)
		testkit.Check(b, err)
		observer, pods := runWithLog(b, log, fake.NewSimpleClientset()), make([]*corev1.Pod, 110)
		for i := range pods {
			pods[i] = oomcase.Pod("shop", fmt.Sprint(i))
			observer.OnAdd(pods[i], false)
		}
		report := realReport(b)
		var head []string
		for _, record := range report[:len(report)-2] {
			_, message, _ := strings.Cut(record, ";")
			head = append(head, strings.TrimSuffix(message, "\n"))
		}

		var total time.Duration
		for n := 0; b.Loop(); n++ {
			pod := pods[n%len(pods)]
			pod.Status.ContainerStatuses[0].ContainerID = fmt.Sprintf("containerd://%064x", n+1)
			observer.OnAdd(pod, false)
			text := oomcase.Kmsg(time.Since(log.Time(0)), slices.Concat(head, oomcase.Worker(pod, n).GroupReport())...)
			began := time.Now()
			_, err := pipe.WriteString(text)
			testkit.Check(b, err)
			for range observer.Records(b.Context()) {
				break
			}
			total += time.Since(began)
		}
		b.ReportMetric(float64(total)/float64(b.N), "ns/kill")
	})
}
