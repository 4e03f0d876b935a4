// Package compare judges a run on the real node. The truth comes from the kernel's trace
// events, containerd and host-local's store. It shares no code with the library, and does
// not read the kernel's log.
package compare

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

type comparison struct {
	dir    fs.FS
	out    *bytes.Buffer
	facts  []fact
	faults []error
}

// Run writes the figures of the run in dir to out. The error names every fault.
func Run(dir fs.FS, out io.Writer) error {
	c := &comparison{dir: dir, out: new(bytes.Buffer)}
	if c.readFacts(); len(c.faults) > 0 {
		return errors.Join(c.faults...)
	}
	if status := strings.TrimSpace(c.text(capture.Status)); status != "0" {
		c.failf("a scenario did not play out: see run.log")
	}
	if checkpoints := c.read(capture.Checkpoints); len(checkpoints) > 0 {
		c.compareAgent(checkpoints)
	} else {
		c.compareWatchers(c.read(capture.Records))
	}
	_, err := c.out.WriteTo(out)
	return errors.Join(append(c.faults, err)...)
}

var killCounter = regexp.MustCompile(`(?m)^oom_kill (\d+)$`)

func (c *comparison) readFacts() {
	runs, kills := parseTrace(c.text(capture.Trace))
	// Without this, a probe that had stopped working would make every run a success.
	if counter := killCounter.FindStringSubmatch(c.text(capture.KillCounter)); counter == nil || number(counter[1]) > kills {
		c.failf("the trace is not whole: it has %d kills, and /proc/vmstat has %q", kills, counter)
	}
	var outsidePods int
	c.facts, outsidePods = newRuntime(c.text(capture.RuntimeLog), c.text(capture.RuntimeEvents), c.read(capture.Pods)).facts(runs)
	for _, eviction := range c.read(capture.Evictions) {
		c.facts = append(c.facts, fact{kind: evicted, container: eviction.Value, at: eviction.At})
	}
	count := func(kind string) int {
		return len(slices.DeleteFunc(slices.Clone(c.facts), func(f fact) bool { return f.kind != kind || f.hidden }))
	}
	wanted := count(containerKilled) + count(processKilled) + count(evicted)
	fmt.Fprintf(c.out, "Runs of the OOM killer: %d. Outside any pod: %d. Hidden by the kernel's rate limit: %d.\n", len(runs), outsidePods, len(c.facts)-wanted)
	fmt.Fprintf(c.out, "Records called for: %d (%d OOMKilled, %d ProcessKilled, %d Evicted).\n", wanted, count(containerKilled), count(processKilled), count(evicted))
}

func (c *comparison) text(name string) string {
	data, err := fs.ReadFile(c.dir, name)
	c.check(err)
	return string(data)
}

func (c *comparison) read[T any](journal capture.Journal[T]) []capture.Entry[T] {
	entries, err := journal.Read(c.dir)
	c.check(err)
	return entries
}

func (c *comparison) check(err error) {
	if err != nil {
		c.faults = append(c.faults, err)
	}
}

func (c *comparison) failf(format string, args ...any) { c.check(fmt.Errorf(format, args...)) }

func (c *comparison) failEach(who string, faults []string) {
	for _, fault := range faults {
		c.failf("%s: %s", who, fault)
	}
}
