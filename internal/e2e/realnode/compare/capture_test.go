package compare_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
	"github.com/nodekit/nodekit/internal/e2e/realnode/compare"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

func second(n int) time.Time { return time.Unix(1_800_000_000+int64(n), 0).UTC() }

// A run is a capture that a test writes. Its pod ns/p has the containers "app", whose ID
// is c1 and whose first process is 100, and "side", with c2 and 200.
type run struct {
	*testing.T
	dir   string
	files map[string]string
	kills int
}

func newRun(t *testing.T) *run {
	t.Helper()
	r := &run{T: t, dir: t.TempDir(), files: map[string]string{capture.Status: "0\n", capture.Trace: ""}}
	r.add(capture.Pods, 0, &corev1.Pod{Namespace: "ns", Name: "p", UID: "uid"})
	r.startContainer("app", "c1", 100)
	r.startContainer("side", "c2", 200)
	return r
}

func (r *run) add[T any](journal capture.Journal[T], at int, value T) {
	r.Helper()
	testbed.Check(r, journal.Append(r.dir, second(at), value))
}

func (r *run) startContainer(name, id string, pid int) {
	r.files[capture.RuntimeLog] += fmt.Sprintf(`level=info msg="CreateContainer within sandbox \"s\" for &ContainerMetadata{Name:%s,Attempt:0,} returns container id \"%s\""`+"\n", name, id)
	r.files[capture.RuntimeEvents] += fmt.Sprintf(`2027-01-15 08:00:00 +0000 UTC k8s.io /tasks/start {"container_id":"%s","pid":%d}`+"\n", id, pid)
}

// A kill is a run of the killer. By default it is reported, and reaches the container's limit.
type kill struct {
	at             int
	cgroup, parent string
	victims        []int
	name           string
	suppressed     bool
	nodeLimit      bool
}

func (r *run) trace(at int, format string, args ...any) {
	r.files[capture.Trace] += fmt.Sprintf("   dd-7   [001] ..... %d.000000: ", second(at).Unix()) + fmt.Sprintf(format, args...) + "\n"
}

func (r *run) kill(k kill) {
	limit := `"` + k.cgroup + `"`
	if k.nodeLimit {
		limit = "(fault)"
	}
	r.trace(k.at, "killer_runs: (oom_kill_process+0x0/0x180) limit=%s", limit)
	if !k.suppressed {
		r.trace(k.at, "report: (dump_header+0x0/0x1aa)")
	}
	marked := map[int]bool{}
	for _, pid := range k.victims {
		r.kills++
		r.trace(k.at, `kill: (__oom_kill_process+0x0/0x420) process=%d cgroup="%s" parent="%s"`, pid, k.cgroup, cmp.Or(k.parent, "poduid"))
		if !marked[pid] {
			r.trace(k.at, "mark_victim: pid=%d comm=%s total-vm=1kB anon-rss=1kB", pid, cmp.Or(k.name, "dd"))
		}
		marked[pid] = true
	}
}

// A line is a record of the pod ns/p.
type line struct {
	id, kind, container string
	at                  int
	process, limit      string
}

// print has a process of the watcher print the lines, each a second after its time.
func (r *run) print(watcher capture.Watcher, process int, lines ...line) {
	r.Helper()
	for _, l := range lines {
		data, err := json.Marshal(map[string]string{
			"id": l.id, "kind": l.kind, "namespace": "ns", "pod": "p", "container": l.container,
			"time": second(l.at).Format(time.RFC3339), "process": l.process, "limitReached": l.limit,
		})
		testbed.Check(r, err)
		r.add(capture.Records, l.at+1, capture.Record{Watcher: watcher, Process: process, Record: data})
	}
}

// expect compares the run. It wants that fault among the errors, or with "", no error.
func (r *run) expect(fault string) (report string) {
	r.Helper()
	r.files[capture.KillCounter] = fmt.Sprintf("pgfault 1\noom_kill %d\n", r.kills)
	for name, text := range r.files {
		testbed.Check(r, os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600))
	}
	var out strings.Builder
	if err := compare.Run(os.DirFS(r.dir), &out); (err == nil) != (fault == "") || err != nil && !strings.Contains(err.Error(), fault) {
		r.Errorf("want the fault %q, got: %v\n%s", fault, err, &out)
	}
	return strings.Join(strings.Fields(out.String()), " ")
}
