package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	corev1fake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
)

// Node is the name of the cluster's only Node.
const Node = "demo-node"

const (
	namespace = "shop"
	podCIDR   = "10.244.1.0/24"
	// Only this file says where the store is, and that pods get 13 addresses of the 253.
	network = `{"cniVersion": "1.0.0", "name": "demo", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
		"dataDir": "/run/demo-ipam", "ranges": [[{"subnet": "` + podCIDR + `", "rangeStart": "10.244.1.2", "rangeEnd": "10.244.1.14"}]]}}]}`
)

// A Cluster stands in for the API server, the kubelet, host-local and the kernel.
type Cluster struct {
	Client corev1client.CoreV1Interface
	Root   string // holds the node's files
	Kernel *Kernel

	pods      int
	failEvent atomic.Bool
}

func newCluster(root string) (*Cluster, error) {
	// The whole fake clientset would be shorter, but the real agent would carry its memory too.
	server, objects := &clienttesting.Fake{}, clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	c := &Cluster{Client: &corev1fake.FakeCoreV1{Fake: server}, Root: root, Kernel: newKernel()}
	server.AddReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
		return c.failEvent.Swap(false), nil, apierrors.NewServiceUnavailable("the server is busy")
	})
	server.AddReactor("*", "*", clienttesting.ObjectReaction(objects))
	server.AddWatchReactor("*", func(action clienttesting.Action) (bool, watch.Interface, error) {
		request, _ := action.(clienttesting.WatchActionImpl)
		events, err := objects.Watch(request.Resource, request.Namespace, request.ListOptions)
		return true, events, err
	})
	confDir := filepath.Join(root, "etc/cni/net.d")
	return c, errors.Join(objects.Add(&corev1.Node{Name: Node, Spec: corev1.NodeSpec{PodCIDRs: []string{podCIDR}}}),
		os.MkdirAll(c.store(), 0o700), os.MkdirAll(confDir, 0o700),
		os.WriteFile(filepath.Join(confDir, "10-demo.conflist"), []byte(network), 0o600))
}

func (c *Cluster) store() string { return filepath.Join(c.Root, "run/demo-ipam/demo") }

func podUID(pod int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", pod) }

func containerID(pod int) string { return fmt.Sprintf("c%063d", pod) }

func podName(pod int) string { return fmt.Sprint("web-", pod) }

// address wraps around at the end of the range, as host-local does.
func address(pod int) string { return fmt.Sprint("10.244.1.", 2+pod%13) }

func (c *Cluster) startPods(count int) func(context.Context) error {
	return func(ctx context.Context) error {
		for range count {
			pod, name, ip := c.pods, podName(c.pods), address(c.pods)
			c.pods++
			_, err := c.Client.Pods(namespace).Create(ctx, &corev1.Pod{
				Namespace: namespace, Name: name, UID: types.UID(podUID(pod)),
				Spec: corev1.PodSpec{NodeName: Node, Containers: []corev1.Container{{
					Name: "app", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}},
				}}},
				Status: corev1.PodStatus{
					Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
					ContainerStatuses: []corev1.ContainerStatus{{
						Name: "app", ContainerID: "containerd://" + containerID(pod), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
					}},
				},
			}, metav1.CreateOptions{})
			if err := errors.Join(err, os.WriteFile(filepath.Join(c.store(), ip), []byte(name+"\r\neth0"), 0o600)); err != nil {
				return err
			}
		}
		return nil
	}
}

func (c *Cluster) replacePods(ctx context.Context) error {
	for pod := range 4 {
		err := c.Client.Pods(namespace).Delete(ctx, podName(pod), metav1.DeleteOptions{})
		if err := errors.Join(err, os.Remove(filepath.Join(c.store(), address(pod)))); err != nil {
			return err
		}
	}
	return c.startPods(2)(ctx)
}

// killWorker changes no status. The Observer would wait half a minute to see whether the
// container lives on; the second kill shows that it did, and keeps the demo short.
func (c *Cluster) killWorker(context.Context) error {
	pod := "/kubepods/burstable/pod" + podUID(5)
	return errors.Join(c.Kernel.kill(pod, containerID(5), "worker", false), c.Kernel.kill(pod, containerID(5), "server", true))
}

func (c *Cluster) killThrice(ctx context.Context) error {
	c.failEvent.Store(true)
	pod, err := c.Client.Pods(namespace).Get(ctx, podName(7), metav1.GetOptions{})
	for kill := int32(1); kill <= 3 && err == nil; kill++ {
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "app", RestartCount: kill,
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				Reason: "OOMKilled", ExitCode: 137, ContainerID: fmt.Sprint("containerd://", kill), FinishedAt: metav1.Now(),
			}},
		}}
		pod, err = c.Client.Pods(namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
	return err
}

func (c *Cluster) overwritePressure(ctx context.Context) error {
	_, err := c.Client.Nodes().PatchStatus(ctx, Node, []byte(`{"status":{"conditions":[{"type":"PodIPPressure","status":"False","reason":"Meddling"}]}}`))
	return err
}

func (c *Cluster) condition(ctx context.Context, typ corev1.NodeConditionType) (corev1.NodeCondition, error) {
	node, err := c.Client.Nodes().Get(ctx, Node, metav1.GetOptions{})
	if err == nil {
		for _, condition := range node.Status.Conditions {
			if condition.Type == typ {
				return condition, nil
			}
		}
	}
	return corev1.NodeCondition{}, err
}
