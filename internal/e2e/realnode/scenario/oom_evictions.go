package scenario

import (
	"fmt"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

// storageEviction is not for memory, and calls for no record.
func storageEviction(s *stage) {
	pod := always(app("dd if=/dev/zero of=/m/f bs=1M count=8; " + idle))
	pod.Volumes[0].EmptyDir.SizeLimit = new(resource.MustParse("1Mi"))
	s.start("p", pod)
	s.awaitPod("p", ended)
}

// memoryEviction evicts a pod with two offenders, and then one that ends as Succeeded.
// A pod that is refused under the pressure calls for no record.
func memoryEviction(s *stage) {
	threshold := s.availableMiB() - 400
	s.configureKubelet(fmt.Sprintf("evictionHard: {memory.available: %dMi}", threshold))
	s.stopKubelet()
	s.startKubelet()

	holder := func(name string, sharers int, onTerm string) corev1.Container {
		size := (s.availableMiB() - threshold + 200) / sharers
		return container(name, memory("16Mi", ""), fmt.Sprintf("trap '%s' TERM; dd if=/dev/zero bs=%dM count=1 | sleep 99999 & wait", onTerm, size))
	}
	evict := func(name string, offenders ...corev1.Container) {
		s.start(name, always(offenders...))
		s.awaitPod(name, ended)
		for _, offender := range offenders {
			s.record(capture.Evictions, capture.Container{Namespace: s.namespace, Pod: name, Name: offender.Name})
		}
	}
	evict("fails", holder("a", 2, "exit 1"), holder("b", 2, "exit 1"))
	s.start("refused", always(container("app", unlimited, idle)))
	s.awaitPod("refused", ended)
	evict("succeeds", holder("app", 1, "exit 0"))
}

// availableMiB is the kubelet's signal memory.available: capacity less the working set.
func (s *stage) availableMiB() int {
	text := s.read("/proc/meminfo") + s.read("/sys/fs/cgroup/memory.stat")
	field := func(name string) int {
		n, err := strconv.Atoi(regexp.MustCompile(`(?m)^` + name + ` +(\d+)`).FindStringSubmatch(text)[1])
		s.check(err)
		return n
	}
	return (field("MemTotal:")<<10 - field("anon") - field("file") + field("inactive_file")) >> 20
}
