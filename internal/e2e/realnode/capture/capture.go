// Package capture defines the folder that a run in the guest leaves behind. It holds
// observations and no verdicts, so that a run can be compared again without a guest.
package capture

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The files that hold another program's output, unchanged.
const (
	Trace         = "trace.txt"             // the kernel's trace events
	KillCounter   = "vmstat.txt"            // /proc/vmstat at the end
	KernelLog     = "kmsg.txt"              // for people: the comparison does not read it
	RuntimeLog    = "containerd.log"        // names each container ID
	RuntimeEvents = "containerd-events.txt" // gives each container's first process
	Status        = "status"                // the exit status of the run
)

// The journals.
const (
	Pods        Journal[*corev1.Pod]   = "pods.jsonl"   // every version
	Events      Journal[*corev1.Event] = "events.jsonl" // every version of each Warning
	Nodes       Journal[*corev1.Node]  = "nodes.jsonl"  // every version
	Records     Journal[Record]        = "records.jsonl"
	Evictions   Journal[Container]     = "evictions.jsonl" // those that a scenario brought about
	Checkpoints Journal[Checkpoint]    = "checkpoints.jsonl"
)

// The sizes of the ranges in the guest's CNI configuration.
const (
	IPv4Capacity = 6
	IPv6Capacity = 64
)

// An address that no pod has counts as leaked once an agent has seen it for LeakAge.
// Within LeakMargin of that, either answer is right.
const (
	LeakAge    = 5 * time.Minute
	LeakMargin = 15 * time.Second
)

// A Watcher is one of the oomwatch processes that run side by side.
type Watcher string

// The watchers.
const (
	Device    Watcher = "device"
	Poll      Watcher = "poll"
	Restarted Watcher = "restarted" // is killed again and again, and changes between the two above
	APIOnly   Watcher = "API only"
)

// A Record is a line that a Watcher printed.
type Record struct {
	Watcher Watcher
	Process int // counts the Watcher's restarts
	Record  json.RawMessage
}

// A Container is named as in a Record. Name is empty for a sandbox.
type Container struct{ Namespace, Pod, Name string }

func (c Container) String() string { return c.Namespace + "/" + c.Pod + "/" + c.Name }

// A Checkpoint is the node and its agent at a moment when nothing is changing.
type Checkpoint struct {
	Name       string
	Agent      *corev1.Pod
	Metrics    string // the body of /metrics
	Readiness  string // the body of /readyz
	Conditions []corev1.NodeCondition
	Store      map[string]time.Time // host-local's files, and when each was written
	PodIPs     []string
}

// A Journal is the name of a file with one Entry a line.
type Journal[T any] string

// An Entry is a value, and when it was observed.
type Entry[T any] struct {
	At    time.Time
	Value T
}

// Append adds value to the journal in dir. Calls must not overlap.
func (j Journal[T]) Append(dir string, at time.Time, value T) error {
	file, err := os.OpenFile(filepath.Join(dir, string(j)), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(Entry[T]{at, value}), file.Close())
}

// Read returns the entries of the journal in dir, which has no file if it has none.
func (j Journal[T]) Read(dir fs.FS) ([]Entry[T], error) {
	data, err := fs.ReadFile(dir, string(j))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var entries []Entry[T]
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var entry Entry[T]
		if err := decoder.Decode(&entry); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s, entry %d: %w", j, len(entries)+1, err)
		}
		entries = append(entries, entry)
	}
}
