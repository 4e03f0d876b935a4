//go:build linux

package ipmetrics_test

import (
	"bufio"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/fsnotify/fsnotify"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"
)

// tally is what the baseline learns from one scan.
type tally struct{ ipv4, ipv6, dualStack, oneFamily, surplus int }

// rescan is the baseline: like GKE's netd, it lists the folder with each file's
// details, and reads the first line of every address's file.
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

// rescanOnScrape is the baseline's collector. It has five series and no histogram.
type rescanOnScrape struct {
	dir   string
	descs []*prometheus.Desc
}

func newRescanOnScrape(dir string) *rescanOnScrape {
	c := &rescanOnScrape{dir: dir}
	for _, name := range []string{"ipv4", "ipv6", "dual_stack", "one_family", "surplus"} {
		c.descs = append(c.descs, prometheus.NewDesc(name, name, nil, nil))
	}
	return c
}

func (c *rescanOnScrape) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, ch) }

func (c *rescanOnScrape) Collect(ch chan<- prometheus.Metric) {
	t, err := rescan(c.dir)
	if err != nil {
		ch <- prometheus.NewInvalidMetric(c.descs[0], err)
		return
	}
	for i, n := range []int{t.ipv4, t.ipv6, t.dualStack, t.oneFamily, t.surplus} {
		ch <- prometheus.MustNewConstMetric(c.descs[i], prometheus.GaugeValue, float64(n))
	}
}

// onEvents calls handle for each event in dir, and counts the removals handled.
func onEvents(b *testing.B, dir string, handle func(fsnotify.Event)) (releases func() uint64, stop func()) {
	b.Helper()
	watcher, err := fsnotify.NewWatcher()
	check(b, err)
	check(b, watcher.Add(dir))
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
		check(b, watcher.Close())
		<-done
	}
}
