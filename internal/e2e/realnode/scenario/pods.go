package scenario

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pieces of the containers' shell scripts. /m is a volume that outlives a container.
const (
	idle     = "exec sleep 99999"
	childHog = "dd if=/dev/zero of=/dev/null bs=300M count=1; "
	hog      = "exec " + childHog
	children = "sleep 99999 & sleep 99999 & "
	armed    = "mkfifo /m/go; read x </m/go; " // waits for fire
	done     = "touch /m/done; "               // ends awaitDone
)

// killed is the script of a container whose first instances exceed their limit.
func killed(times int, afterwards string) string {
	return fmt.Sprintf("echo >>/m/$0; [ $(wc -l </m/$0) -gt %d ] && %s; sleep 3; %s", times, afterwards, hog)
}

// memory leaves out the request or the limit if it is empty.
func memory(request, limit string) corev1.ResourceRequirements {
	list := func(quantity string) corev1.ResourceList {
		if quantity == "" {
			return nil
		}
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(quantity)}
	}
	return corev1.ResourceRequirements{Requests: list(request), Limits: list(limit)}
}

var (
	small     = memory("16Mi", "32Mi")
	tiny      = memory("256Ki", "256Ki") // too little to start in
	unlimited = memory("", "")
)

func container(name string, resources corev1.ResourceRequirements, script string) corev1.Container {
	return corev1.Container{
		Name: name, Image: image, ImagePullPolicy: corev1.PullNever, Command: []string{"sh", "-c", script, name},
		Resources: resources, VolumeMounts: []corev1.VolumeMount{{Name: "m", MountPath: "/m"}},
	}
}

func app(script string) corev1.Container { return container("app", small, script) }

// spec uses the host's network, which spares the emulator the CNI plugins.
func spec(policy corev1.RestartPolicy, containers ...corev1.Container) corev1.PodSpec {
	return corev1.PodSpec{
		NodeName: nodeName, HostNetwork: true, RestartPolicy: policy, Containers: containers,
		TerminationGracePeriodSeconds: new(int64(2)), EnableServiceLinks: new(false), AutomountServiceAccountToken: new(false),
		Volumes: []corev1.Volume{{Name: "m", EmptyDir: &corev1.EmptyDirVolumeSource{}}},
	}
}

func always(containers ...corev1.Container) corev1.PodSpec {
	return spec(corev1.RestartPolicyAlways, containers...)
}

func never(containers ...corev1.Container) corev1.PodSpec {
	return spec(corev1.RestartPolicyNever, containers...)
}

func (s *stage) createNamespace() {
	_, err := s.client.Namespaces().Create(s.ctx, &corev1.Namespace{Name: s.namespace}, metav1.CreateOptions{})
	s.check(err)
	_, err = s.client.ServiceAccounts(s.namespace).Create(s.ctx, &corev1.ServiceAccount{Name: "default"}, metav1.CreateOptions{})
	s.check(err)
}

func (s *stage) start(name string, spec corev1.PodSpec) {
	_, err := s.client.Pods(s.namespace).Create(s.ctx, &corev1.Pod{Name: name, Spec: spec}, metav1.CreateOptions{})
	s.check(err)
}

func (s *stage) delete(name string, graceSeconds int64) {
	err := s.client.Pods(s.namespace).Delete(s.ctx, name, metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds})
	if !apierrors.IsNotFound(err) {
		s.check(err)
	}
}

func (s *stage) deletePods() {
	s.check(s.client.Pods(s.namespace).DeleteCollection(s.ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.awaitNoPods()
}

func (s *stage) awaitNoPods() {
	s.await("the pods to go", func() bool { return len(s.inNamespace[*corev1.Pod](s.pods)) == 0 })
}

// awaitPod returns the pod whose name begins with prefix, once it is in that state.
func (s *stage) awaitPod(prefix string, inState func(*corev1.Pod) bool) (found *corev1.Pod) {
	s.await("a state of the pod "+prefix, func() bool {
		for _, found = range s.inNamespace[*corev1.Pod](s.pods) {
			if strings.HasPrefix(found.Name, prefix) && inState(found) {
				return true
			}
		}
		return false
	})
	return found
}

// awaitEvent waits until Warnings in the namespace have said that text so many times.
func (s *stage) awaitEvent(text string, times int32) {
	s.await("an Event about "+text, func() bool {
		var seen int32
		for _, event := range s.inNamespace[*corev1.Event](s.events) {
			if strings.Contains(event.Reason+" "+event.Message, text) {
				seen += event.Count
			}
		}
		return seen >= times
	})
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// runningAfter is the state in which every container runs, after at least so many restarts.
func runningAfter(restarts int32) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.State.Running == nil || c.RestartCount < restarts
		})
	}
}

func running(pod *corev1.Pod) bool { return runningAfter(0)(pod) }

// restarted is the state in which some container has had at least so many restarts.
func restarted(times int32) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
			func(c corev1.ContainerStatus) bool { return c.RestartCount >= times })
	}
}

// A target is the first container of a running pod, as the node sees it.
type target struct {
	*stage
	id, cgroup, volume string
}

// aim waits until the pod's script has reached armed.
func (s *stage) aim(name string) target {
	pod := s.awaitPod(name, running)
	t := target{stage: s, id: strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")}
	class := strings.ToLower(string(pod.Status.QOSClass))
	t.cgroup = filepath.Join("/sys/fs/cgroup/kubepods", strings.TrimPrefix(class, "guaranteed"), "pod"+string(pod.UID), t.id)
	t.volume = filepath.Join("/var/lib/kubelet/pods", string(pod.UID), "volumes/kubernetes.io~empty-dir/m")
	t.awaitFile("go")
	return t
}

func (t target) awaitFile(name string) {
	t.await("the file /m/"+name, func() bool {
		_, err := os.Stat(filepath.Join(t.volume, name))
		return err == nil
	})
}

// fire lets the script go on.
func (t target) fire() {
	pipe, err := os.OpenFile(filepath.Join(t.volume, "go"), os.O_WRONLY, 0) // waits for the reader
	t.check(err)
	_, err = fmt.Fprintln(pipe)
	t.check(errors.Join(err, pipe.Close()))
}

func (t target) awaitDone() { t.awaitFile("done") }

// killSingly has the kernel kill one process at a time, as on cgroup v1.
func (t target) killSingly() { t.write(t.cgroup+"/memory.oom.group", "0") }

// shrink lowers the limit, so that it is reached quickly.
func (t target) shrink() { t.write(t.cgroup+"/memory.max", "4M") }
