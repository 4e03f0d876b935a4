package scenario

// These scenarios end a container, in each place and at each moment of a pod's life.

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// crashLoop kills two containers of one pod. A watcher is restarted when the status has
// just forgotten the first kill.
func crashLoop(s *stage) {
	s.start("p", always(container("a", small, killed(3, idle)), container("b", memory("24Mi", "48Mi"), killed(1, idle))))
	s.awaitPod("p", func(pod *corev1.Pod) bool {
		return restarted(2)(pod) && pod.Status.ContainerStatuses[0].State.Running == nil
	})
	s.restartWatcher()
}

func onFailure(s *stage) {
	s.start("p", spec(corev1.RestartPolicyOnFailure, app(killed(1, "exit 0"))))
	s.awaitPod("p", ended)
}

// groupKill has several victims in each kill. In a Guaranteed pod, a child is the first.
func groupKill(s *stage) {
	guaranteed := memory("", "32Mi")
	guaranteed.Limits[corev1.ResourceCPU] = resource.MustParse("1")
	s.start("main", never(app(children+"sleep 3; "+hog)))
	s.start("child", never(container("app", guaranteed, children+"sleep 3; "+childHog+idle)))
	s.awaitPod("main", ended)
	s.awaitPod("child", ended)
}

func initContainer(s *stage) {
	pod := spec(corev1.RestartPolicyOnFailure, app("true"))
	pod.InitContainers = []corev1.Container{container("setup", small, killed(1, "exit 0"))}
	s.start("p", pod)
	s.awaitPod("p", ended)
}

func sidecar(s *stage) {
	pod := always(app(idle))
	pod.InitContainers = []corev1.Container{container("side", small, killed(1, idle))}
	pod.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	s.start("p", pod)
	s.awaitPod("p", restarted(1))
}

// ephemeralContainer has no limit of its own, so it reaches the pod's.
func ephemeralContainer(s *stage) {
	s.start("p", always(container("app", memory("32Mi", "48Mi"), idle)))
	s.awaitPod("p", running)
	debug, err := json.Marshal(container("debug", unlimited, "sleep 3; "+hog))
	s.check(err)
	s.patch("p", "ephemeralcontainers", `{"spec":{"ephemeralContainers":[%s]}}`, debug)
	s.awaitPod("p", func(pod *corev1.Pod) bool {
		statuses := pod.Status.EphemeralContainerStatuses
		return len(statuses) > 0 && statuses[0].State.Terminated != nil
	})
}

func (s *stage) patch(pod, subresource, format string, value []byte) {
	_, err := s.client.Pods(s.namespace).Patch(s.ctx, pod, types.StrategicMergePatchType, fmt.Appendf(nil, format, value), metav1.PatchOptions{}, subresource)
	s.check(err)
}

func podLimit(s *stage) {
	pod := always(container("app", unlimited, killed(1, idle)), container("idle", unlimited, idle))
	pod.Resources = new(memory("32Mi", "64Mi"))
	s.start("p", pod)
	s.awaitPod("p", restarted(1))
}

// resize kills the container as soon as its new limit applies.
func resize(s *stage) {
	s.start("p", never(app("while read m </sys/fs/cgroup/memory.max; [ $m = 33554432 ]; do usleep 200000; done; "+hog)))
	s.awaitPod("p", running)
	resources, err := json.Marshal(memory("24Mi", "40Mi"))
	s.check(err)
	s.patch("p", "resize", `{"spec":{"containers":[{"name":"app","resources":%s}]}}`, resources)
	s.awaitPod("p", ended)
}

// killedAtOnce has containers that are dead before any status names them.
func killedAtOnce(s *stage) {
	var containers []corev1.Container
	for i := range 4 {
		containers = append(containers, container(fmt.Sprint("c", i), memory("16Mi", "16Mi"), hog))
	}
	s.start("p", never(containers...))
	s.awaitPod("p", ended)
}

// startError has an unlimited sibling, which keeps the pod and so the sandbox unlimited.
func startError(s *stage) {
	s.start("p", never(container("app", tiny, idle), container("sibling", unlimited, "true")))
	s.awaitPod("p", ended)
}

// startErrorUnderCrun needs a lower limit, since crun starts a container in less memory.
func startErrorUnderCrun(s *stage) {
	s.check(s.client.RESTClient().Post().AbsPath("/apis/node.k8s.io/v1/runtimeclasses").SetHeader("Content-Type", "application/json").
		Body([]byte(`{"metadata":{"name":"crun"},"handler":"crun"}`)).Do(s.ctx).Error())
	pod := never(container("app", memory("32Ki", "32Ki"), idle), container("sibling", unlimited, "true"))
	pod.RuntimeClassName = new("crun")
	s.start("p", pod)
	s.awaitPod("p", ended)
}

// sandbox has no sibling, so the limit is the pod's too, and the kubelet tries again and again.
func sandbox(s *stage) {
	s.start("p", always(container("app", tiny, idle)))
	s.awaitEvent("FailedCreatePodSandBox", 3)
}

// staticPod also deletes the mirror pod, which comes back with a new UID and the same kill.
func staticPod(s *stage) {
	const manifest = "/etc/kubernetes/manifests/static.json"
	data, err := json.Marshal(corev1.Pod{APIVersion: "v1", Kind: "Pod", Namespace: s.namespace, Name: "p", Spec: always(app(killed(1, idle)))})
	s.check(err)
	s.write("/tmp/static.json", string(data))
	s.check(os.Rename("/tmp/static.json", manifest))
	first := s.awaitPod("p", runningAfter(1))
	s.delete(first.Name, 0)
	s.awaitPod("p", func(pod *corev1.Pod) bool { return pod.UID != first.UID && runningAfter(1)(pod) })
	s.check(os.Remove(manifest))
	s.awaitNoPods()
}

// exit137 has no kill: one container gets SIGKILL, and one fails its liveness probe.
func exit137(s *stage) {
	probed := container("probed", small, idle)
	probed.LivenessProbe = &corev1.Probe{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(1)}, FailureThreshold: 1}
	s.start("probed", never(probed))
	s.start("signalled", never(app(armed+idle)))
	s.run("ctr", "-n", "k8s.io", "tasks", "kill", "-s", "SIGKILL", s.aim("signalled").id)
	s.awaitPod("probed", ended)
	s.awaitPod("signalled", ended)
}

func killedWhileTerminating(s *stage) {
	s.start("p", always(app("trap '"+hog+"' TERM; mkfifo /m/go; sleep 99999 & wait")))
	s.aim("p")
	s.delete("p", 30)
	s.awaitNoPods()
}

// deletedFirst kills a container whose pod is already gone from the API.
func deletedFirst(s *stage) {
	s.start("p", always(app(armed+hog)))
	target := s.aim("p")
	target.shrink()
	s.delete("p", 0)
	target.fire()
	time.Sleep(settleTime)
}

// nodeLimit starts the node's own killer through SysRq, which is quicker than filling
// the node. It chooses the largest BestEffort process.
func nodeLimit(s *stage) {
	s.start("p", never(container("app", unlimited, "dd if=/dev/zero bs=64M count=1 | { head -c1 >/dev/null; "+armed+"}")))
	s.aim("p")
	s.write("/proc/sysrq-trigger", "f")
	s.awaitPod("p", ended)
}

// kubeletDown kills a container while no kubelet runs.
func kubeletDown(s *stage) {
	s.start("p", never(app(armed+hog)))
	target := s.aim("p")
	s.stopKubelet()
	target.fire()
	time.Sleep(5 * time.Second)
	s.startKubelet()
	s.awaitPod("p", ended)
}
