//go:build linux

package ipmetrics_test

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/fsnotify/fsnotify"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"

	"github.com/nodekit/nodekit/internal/testkit"
)

// tally is what the baseline learns from one scan.
type tally struct{ ipv4, ipv6, dualStack, oneFamily, surplus int }

// rescan does what GKE's netd does at its start and at each event: it lists the folder
// with each file's details, and reads the first line of every address's file.
func rescan(dir string) (tally, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return tally{}, err
	}
	defer func() { _ = folder.Close() }()
	files, err := folder.Readdir(0)
	if err != nil {
		return tally{}, err
	}
	var t tally
	owners := map[string][2]int{}
	for _, file := range files {
		ip := net.ParseIP(file.Name())
		if ip == nil {
			continue
		}
		id := firstLine(filepath.Join(dir, file.Name()))
		held := owners[id]
		if ip.To4() != nil {
			t.ipv4++
			held[0]++
		} else {
			t.ipv6++
			held[1]++
		}
		owners[id] = held
	}
	for _, held := range owners {
		t.surplus += max(held[0]-1, 0) + max(held[1]-1, 0)
		if min(held[0], held[1]) > 0 {
			t.dualStack++
		} else {
			t.oneFamily++
		}
	}
	return t, nil
}

func firstLine(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return "" // released meanwhile
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	lines.Scan()
	return lines.Text()
}

// touchEachFile is the floor of a scan: it lists the names, then opens, reads and
// closes each address's file, and keeps nothing.
func touchEachFile(dir string) (t tally, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return t, err
	}
	defer func() { _ = folder.Close() }()
	names, err := folder.Readdirnames(0)
	buf := make([]byte, 128)
	for _, name := range names {
		if name == "lock" {
			continue
		}
		fd, err := unix.Openat(int(folder.Fd()), name, unix.O_RDONLY, 0)
		if err != nil {
			return t, err
		}
		_, err = unix.Read(fd, buf)
		if err = errors.Join(err, unix.Close(fd)); err != nil {
			return t, err
		}
		t.ipv4++
	}
	return t, err
}

// netdStyle scrapes as netd does: with no I/O, it makes nine constant gauges and a constant
// histogram from figures that it holds.
type netdStyle struct {
	gauges    []*prometheus.Desc
	histogram *prometheus.Desc
	buckets   map[float64]uint64
}

// gaugeOpts describes nine gauges, with texts as long as netd's.
func gaugeOpts() (all []prometheus.GaugeOpts) {
	for i := range 9 {
		all = append(all, prometheus.GaugeOpts{Name: fmt.Sprint("plain_address_figure_", i), Help: "Tells how many addresses of some kind there are."})
	}
	return all
}

var histogramOpts = prometheus.HistogramOpts{
	Name: "plain_reuse_duration_milliseconds", Help: "Tells how long addresses were free before reuse.",
	Buckets: prometheus.LinearBuckets(5000, 5000, 12),
}

func newNetdStyle() *netdStyle {
	c := &netdStyle{histogram: prometheus.NewDesc(histogramOpts.Name, histogramOpts.Help, nil, nil), buckets: map[float64]uint64{}}
	for _, opts := range gaugeOpts() {
		c.gauges = append(c.gauges, prometheus.NewDesc(opts.Name, opts.Help, nil, nil))
	}
	for _, bound := range histogramOpts.Buckets {
		c.buckets[bound] = 1
	}
	return c
}

func (c *netdStyle) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, ch) }

func (c *netdStyle) Collect(ch chan<- prometheus.Metric) {
	for i, desc := range c.gauges {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(i))
	}
	ch <- prometheus.MustNewConstHistogram(c.histogram, 1, 1, c.buckets)
}

// plainMetrics returns nine of client_golang's gauges and one of its histograms.
func plainMetrics() []prometheus.Collector {
	all := []prometheus.Collector{prometheus.NewHistogram(histogramOpts)}
	for _, opts := range gaugeOpts() {
		all = append(all, prometheus.NewGauge(opts))
	}
	return all
}

// replay is the floor of a scrape. It sends metrics that were made before the benchmark,
// so that all the work is the registry's and the encoder's.
type replay []prometheus.Metric

func newReplay(c prometheus.Collector) (metrics replay) {
	ch := make(chan prometheus.Metric, 1000)
	c.Collect(ch)
	for len(ch) > 0 {
		metrics = append(metrics, <-ch)
	}
	return metrics
}

func (r replay) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(r, ch) }

func (r replay) Collect(ch chan<- prometheus.Metric) {
	for _, metric := range r {
		ch <- metric
	}
}

// onEvents calls handle for each event in dir, and counts the removals handled.
func onEvents(b *testing.B, dir string, handle func(fsnotify.Event)) (releases func() uint64, stop func()) {
	b.Helper()
	watcher, err := fsnotify.NewWatcher()
	testkit.Check(b, err)
	testkit.Check(b, watcher.Add(dir))
	var removals atomic.Uint64
	done := make(chan struct{})
	go func() {
		defer close(done)
		for event := range watcher.Events {
			handle(event)
			if event.Has(fsnotify.Remove) {
				removals.Add(1)
			}
		}
	}()
	return removals.Load, func() {
		testkit.Check(b, watcher.Close())
		<-done
	}
}
