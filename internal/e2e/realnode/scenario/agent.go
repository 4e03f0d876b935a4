package scenario

import (
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

const (
	agentNamespace = "nodekit-nodeagent"
	store          = "/var/lib/cni/networks/podnet"
	cniConfig      = "/etc/cni/net.d/10-podnet.conflist"
)

func agentPhases() []phase { return []phase{{atOnce: 1, scenarios: []scenario{{"agent", agent}}}} }

// agent is one story, since the agent's figures are about the whole node.
func agent(s *stage) {
	s.startControllers()
	pod := s.deploy("base", nil)
	s.checkpoint("the base, before any pod has an address")

	s.hostLocal("ADD") // as a runtime that then forgets the sandbox
	pod = s.deploy("overlay", pod)
	s.checkpoint("the overlay, and a leak that is too young to count")

	s.start("looping", onPodNetwork(app(killed(5, idle))))
	s.start("worker", onPodNetwork(app(armed+childHog+idle)))
	for i := range capture.IPv4Capacity - 3 { // the leak and the two pods above have the rest
		s.start(fmt.Sprint("filler-", i), onPodNetwork(app(idle)))
	}
	worker := s.aim("worker")
	worker.killSingly()
	worker.fire()
	time.Sleep(processTime)
	s.awaitPod("looping", runningAfter(5))
	for i := range capture.IPv4Capacity - 3 {
		s.awaitPod(fmt.Sprint("filler-", i), running)
	}
	s.start("refused", onPodNetwork(app(idle)))
	s.awaitEvent("no IP addresses available", 1)
	s.checkpoint("a killed process, five kills of one container, and a full range")

	s.agents().delete(pod.Name, 30)
	pod = s.awaitNewAgent(pod)
	s.checkpoint("a restart of the agent")

	pod = s.deploy("base", pod) // the pod's status shows only the last of the five kills
	s.checkpoint("a restart without the kernel's log")
	s.deploy("overlay", pod)
	leakCounts := time.Now().Add(capture.LeakAge + capture.LeakMargin)

	s.stopKubelet()
	s.startKubelet()
	s.start("later", never(app("sleep 3; "+hog)))
	s.awaitPod("later", ended)
	s.checkpoint("a restart of the kubelet, and one more kill")

	time.Sleep(time.Until(leakCounts))
	s.checkpoint("a leak that is old enough, beside a Pending pod")

	s.deletePods()
	s.hostLocal("DEL")
	s.checkpoint("every address released")
}

func (s *stage) agents() *stage { return &stage{s.node, agentNamespace} }

func onPodNetwork(c corev1.Container) corev1.PodSpec {
	pod := always(c)
	pod.HostNetwork = false
	return pod
}

// startControllers starts what turns a DaemonSet into a pod that can reach the API server.
func (s *stage) startControllers() {
	common := []string{"--kubeconfig", os.Getenv("KUBECONFIG"), "--leader-elect=false", "--secure-port=0"}
	s.daemon("scheduler.log", "kube-scheduler", common...)
	s.daemon("controller-manager.log", "kube-controller-manager", append(common,
		"--controllers=daemonset,resourcequota,root-ca-cert-publisher,validatingadmissionpolicy-status-controller",
		"--root-ca-file=/etc/kubernetes/certs/apiserver.crt")...)
}

// hostLocal calls the plugin for a sandbox that does not exist.
func (s *stage) hostLocal(command string) {
	cmd := exec.CommandContext(s.ctx, "sh", "-c", `jq '{cniVersion, name, ipam: .plugins[0].ipam}' `+cniConfig+` | /usr/lib/cni/host-local`)
	cmd.Env = append(os.Environ(), "CNI_COMMAND="+command, "CNI_CONTAINERID="+strings.Repeat("0123456789abcdef", 4),
		"CNI_NETNS=/run/netns/gone", "CNI_IFNAME=eth0", "CNI_PATH=/usr/lib/cni")
	if out, err := cmd.CombinedOutput(); err != nil {
		s.check(fmt.Errorf("host-local %s: %w: %s", command, err, out))
	}
}

// deploy applies manifests that kustomize has rendered.
func (s *stage) deploy(manifests string, old *corev1.Pod) *corev1.Pod {
	s.run("kubectl", "apply", "--warnings-as-errors", "-f", "/payload/"+manifests+".yaml")
	return s.awaitNewAgent(old)
}

// awaitNewAgent returns the agent's pod once it is Ready, and keeps its log.
func (s *stage) awaitNewAgent(old *corev1.Pod) *corev1.Pod {
	isNew := func(pod *corev1.Pod) bool { return old == nil || pod.UID != old.UID }
	pod := s.agents().awaitPod("nodeagent", func(pod *corev1.Pod) bool {
		return isNew(pod) && (running(pod) || restarted(1)(pod))
	})
	s.daemon("agent.log", "tail", "-n+1", "-F", fmt.Sprintf("/var/log/pods/%s_%s_%s/nodeagent/0.log", pod.Namespace, pod.Name, pod.UID))
	return s.agents().awaitPod(pod.Name, func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[0].Ready })
}

// checkpoint records the agent's view beside the node's own, at a moment when the store stands still.
func (s *stage) checkpoint(name string) {
	c := capture.Checkpoint{Name: name}
	s.await("the store to stand still", func() bool {
		c.Store = s.readStore()
		time.Sleep(settleTime)
		c.Agent = s.agents().awaitPod("nodeagent", running)
		c.Metrics, c.Readiness = s.askAgent(c.Agent, "/metrics"), s.askAgent(c.Agent, "/readyz")
		return maps.EqualFunc(c.Store, s.readStore(), time.Time.Equal)
	})
	node, err := s.client.Nodes().Get(s.ctx, nodeName, metav1.GetOptions{})
	s.check(err)
	c.Conditions = node.Status.Conditions
	for _, pod := range slices.DeleteFunc(s.inNamespace[*corev1.Pod](s.pods), ended) {
		for _, ip := range pod.Status.PodIPs {
			c.PodIPs = append(c.PodIPs, ip.IP)
		}
	}
	s.record(capture.Checkpoints, c)
	log.Println("checkpoint:", name)
}

// readStore returns the files that are named after an address.
func (s *stage) readStore() map[string]time.Time {
	entries, err := os.ReadDir(store)
	if os.IsNotExist(err) {
		return nil
	}
	s.check(err)
	files := map[string]time.Time{}
	for _, entry := range entries {
		_, notAnAddress := netip.ParseAddr(entry.Name())
		if info, gone := entry.Info(); notAnAddress == nil && gone == nil {
			files[entry.Name()] = info.ModTime()
		}
	}
	return files
}

func (s *stage) askAgent(pod *corev1.Pod, path string) string {
	url := fmt.Sprintf("http://%s:%d%s", pod.Status.PodIP, pod.Spec.Containers[0].Ports[0].ContainerPort, path)
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, url, nil)
	s.check(err)
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.check(err)
	return string(body)
}
