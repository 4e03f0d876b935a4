package compare

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

// The kinds of record, as users read them in the JSON.
const (
	containerKilled = "OOMKilled"
	processKilled   = "ProcessKilled"
	evicted         = "Evicted"
)

// A fact is something that happened on the node, and calls for one record.
type fact struct {
	kind      string
	container capture.Container
	at        time.Time
	process   string // the first victim's name
	limit     string // whose limit was reached
	// hidden says that the kernel's rate limit dropped the report, and that the API does
	// not show the kill either. A record is then right, but cannot be asked for.
	hidden bool
}

func (f fact) String() string {
	return fmt.Sprintf("%s of %s at %s", f.kind, f.container, f.at.Format("15:04:05.000"))
}

// A runtime is what containerd and the API say about the node's cgroups.
type runtime struct {
	names   map[string]string      // by container ID; a sandbox has none
	initPID map[string]int         // by container ID, if it was ever started
	pods    map[string]*corev1.Pod // by the name of the pod's cgroup
	shown   map[string]bool        // the container IDs whose end a status blames on memory
}

var (
	containerCreated = regexp.MustCompile(`for &ContainerMetadata\{Name:([^,]+),Attempt:\d+,\} returns container id \\"(\w+)`)
	taskStarted      = regexp.MustCompile(`/tasks/start \{"container_id":"(\w+)","pid":(\d+)\}`)
)

func newRuntime(log, events string, pods []capture.Entry[*corev1.Pod]) runtime {
	r := runtime{map[string]string{}, map[string]int{}, map[string]*corev1.Pod{}, map[string]bool{}}
	for _, match := range containerCreated.FindAllStringSubmatch(log, -1) {
		r.names[match[2]] = match[1]
	}
	for _, match := range taskStarted.FindAllStringSubmatch(events, -1) {
		r.initPID[match[1]] = number(match[2])
	}
	for _, version := range pods {
		pod := version.Value
		r.pods["pod"+cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))] = pod
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
			for _, end := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
				if end != nil && strings.Contains(end.Reason+end.Message, "OOM") {
					r.shown[strings.TrimPrefix(end.ContainerID, "containerd://")] = true
				}
			}
		}
	}
	return r
}

// facts turns the killer's runs into the records that they call for. A container dies
// once, and a pod's sandbox is reported once, however often the killer runs.
func (r runtime) facts(runs []killerRun) (facts []fact, outsidePods int) {
	deaths := map[string]int{} // indexes of facts, by container ID or a sandbox's pod
	for _, run := range runs {
		first := run.victims[0]
		id, pod := first.cgroup, r.pods[first.parent]
		if pod == nil {
			outsidePods++
			continue
		}
		f := fact{
			kind: processKilled, container: capture.Container{Namespace: pod.Namespace, Pod: pod.Name, Name: r.names[id]},
			at: first.at, process: first.name, limit: whoseLimit(run.limit, first), hidden: !run.reported,
		}
		mortal := id
		if f.container.Name == "" {
			mortal = first.parent
		}
		if i, dead := deaths[mortal]; dead {
			facts[i].hidden = facts[i].hidden && f.hidden
			facts[i].process, facts[i].limit = "", "" // the record may be of either run
			continue
		}
		if init, started := r.initPID[id]; !started || mortal != id || slices.ContainsFunc(run.victims, func(v victim) bool { return v.pid == init }) {
			f.kind, f.hidden = containerKilled, f.hidden && !r.shown[id]
			deaths[mortal] = len(facts)
		}
		facts = append(facts, f)
	}
	return facts, outsidePods
}

func whoseLimit(cgroup string, v victim) string {
	switch cgroup {
	case v.cgroup:
		return "Container"
	case v.parent:
		return "Pod"
	}
	return "Node"
}
