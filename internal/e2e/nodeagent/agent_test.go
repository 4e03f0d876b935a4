package nodeagent_test

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// A deployment is the agent as its applied manifest describes it.
type deployment struct {
	binary    string
	container corev1.Container
	account   *rest.Config
}

func TestNodeagent(t *testing.T) {
	cluster.Apply(t, "examples/nodeagent/deploy/daemonset.yaml")
	set, err := cluster.Client.AppsV1().DaemonSets("nodekit-nodeagent").Get(t.Context(), "nodeagent", metav1.GetOptions{})
	testbed.Check(t, err)
	pod := set.Spec.Template.Spec
	for _, mount := range pod.Containers[0].VolumeMounts {
		if !mount.ReadOnly {
			t.Errorf("%s is mounted writable", mount.MountPath)
		}
	}
	d := deployment{testbed.Build(t, "nodeagent"), pod.Containers[0], cluster.ServiceAccount(t, set.Namespace, pod.ServiceAccountName)}

	t.Run("reports a full range and frequent kills", d.reportsPressureAndKills)
	t.Run("keeps a sick node sick across a restart", d.staysSick)
	t.Run("says why it is not ready", d.explainsReadiness)
	t.Run("loses no record at SIGTERM", d.losesNoRecord)
	t.Run("names a wrong flag, file or node in one line", d.namesBadInput)
	t.Run("answers every query of the dashboard", d.feedsTheDashboard)
}

// start runs the container's command line on n, and waits for its probes.
func (d deployment) start(n *node, config *rest.Config, moreArgs ...string) (agent *testbed.Process, address string) {
	n.Helper()
	address = testbed.FreeAddress(n)
	host, port, err := net.SplitHostPort(address)
	testbed.Check(n, err)
	onThisMachine := strings.NewReplacer("$(NODE_NAME)", n.name, "$(POD_IP)", host,
		":"+strconv.Itoa(int(d.container.Ports[0].ContainerPort)), ":"+port, "=/host", "="+n.root)
	args := []string{"-kubeconfig", testbed.Kubeconfig(n, config)}
	for _, arg := range d.container.Args {
		args = append(args, onThisMachine.Replace(arg))
	}
	agent = testbed.Start(n, d.binary, append(args, moreArgs...)...)
	for _, probe := range []*corev1.Probe{d.container.StartupProbe, d.container.LivenessProbe, d.container.ReadinessProbe} {
		testbed.Eventually(n, func() error {
			_, err := testbed.Get(n, "http://"+address+probe.HTTPGet.Path)
			return err
		})
	}
	return agent, address
}

func expectCleanExit(t *testing.T, agent *testbed.Process, status int) {
	t.Helper()
	if status != 0 || strings.Contains(agent.Stderr(t), "forbidden") {
		t.Errorf("exit status %d, or a missing permission", status)
	}
}

func (d deployment) reportsPressureAndKills(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	agent, address := d.start(n, d.account)
	n.awaitCondition("PodIPPressure", corev1.ConditionUnknown, "no folder")
	n.startPod()
	n.awaitCondition("PodIPPressure", corev1.ConditionFalse, "")
	n.awaitCondition("FrequentOOMKills", corev1.ConditionFalse, "")

	for room := true; room; {
		room = n.startPod()
	}
	n.kill(0, 1, 2)
	n.awaitCondition("PodIPPressure", corev1.ConditionTrue, "0 of 13 IPv4")
	n.awaitCondition("FrequentOOMKills", corev1.ConditionTrue, "3 containers")
	awaitMetrics(t, address,
		`nodekit_ip_addresses_used{family="ipv4",network="pods"} 13`,
		`nodekit_ip_addresses_capacity{family="ipv4",network="pods"} 13`,
		`nodekit_ip_addresses_free{family="ipv4",network="pods"} 0`,
		`nodekit_ip_addresses_leaked{family="ipv4",network="pods"} 0`,
		`nodekit_oom_records_total{kind="OOMKilled",namespace="`+n.namespace+`"} 3`,
		`nodekit_condition_status{node="`+n.name+`",status="True",type="PodIPPressure"} 1`,
		`nodekit_workqueue_results_total{name="oom-events",outcome="success"} 3`)
	expectCleanExit(t, agent, agent.Stop(t, syscall.SIGTERM))

	// A restart, a second later by the Node's clock, changes nothing and repeats nothing.
	// This agent is given the folder, and takes the range from the Node.
	before := n.condition("FrequentOOMKills")
	time.Sleep(time.Second)
	agent, address = d.start(n, d.account, "-ipam-dir", n.network.Dir, "-cni-conf-dir", "/nowhere")
	awaitMetrics(t, address,
		`nodekit_condition_status{node="`+n.name+`",status="True",type="FrequentOOMKills"} 1`,
		`nodekit_workqueue_results_total{name="oom-events",outcome="success"} 3`)
	awaitMetrics(t, address, `nodekit_ip_addresses_free{family="ipv4",network="pods"} 0`)
	_, err := testbed.NewNetwork(t, filepath.Dir(n.network.Dir), networkName, testbed.Range{Subnet: "10.9.9.0/24"}).Add(t.Context(), "stray", "eth0")
	testbed.Check(t, err)
	n.awaitCondition("PodIPPressure", corev1.ConditionUnknown, "outside")
	expectCleanExit(t, agent, agent.Stop(t, os.Interrupt))
	if after := n.condition("FrequentOOMKills"); after.Status != before.Status || !after.LastTransitionTime.Equal(&before.LastTransitionTime) {
		t.Errorf("a restart changed %+v to %+v", before, after)
	}
	events := n.events()
	if len(events) != 3 {
		t.Fatalf("got %d Events, want 3", len(events))
	}
	if e := events[0]; e.Reason != "OOMKilled" || e.InvolvedObject.UID == "" || e.Message != "Container app was killed with a memory limit of 64Mi" {
		t.Errorf("got %+v", e)
	}
}

func (d deployment) staysSick(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.startPod()
	agent, _ := d.start(n, d.account)
	n.kill(0, 0, 0, 0, 0)
	n.awaitCondition("FrequentOOMKills", corev1.ConditionTrue, "5 containers")
	n.awaitCondition("PodIPPressure", corev1.ConditionFalse, "")
	expectCleanExit(t, agent, agent.Stop(t, syscall.SIGTERM))

	agent, address := d.start(n, d.account)
	awaitMetrics(t, address, `nodekit_oom_records_total{kind="OOMKilled",namespace="`+n.namespace+`"} 1`)
	time.Sleep(3 * time.Second) // it counts once a second
	expectCleanExit(t, agent, agent.Stop(t, syscall.SIGTERM))
	if n.condition("FrequentOOMKills").Status != corev1.ConditionTrue || strings.Contains(agent.Stderr(t), "Condition changed") {
		t.Errorf("the Node has %+v, or a condition has changed", n.condition("FrequentOOMKills"))
	}
}

func (d deployment) explainsReadiness(t *testing.T) {
	t.Parallel()
	n, proxy := newNode(t), testbed.NewProxy(t, d.account)
	_, address := d.start(n, proxy.Config)
	watches := map[string]int{}
	for _, r := range proxy.Requests() {
		if query := r.URL.Query(); query.Has("watch") {
			watches[fmt.Sprint(r.URL.Path, ", streaming: ", query.Has("sendInitialEvents"))]++
		}
	}
	// A server that refuses to stream gets a plain watch next.
	if watches["/api/v1/nodes, streaming: true"] != 1 || watches["/api/v1/pods, streaming: true"] != 1 || slices.Max(slices.Collect(maps.Values(watches))) > 1 {
		t.Errorf("it has opened %v, want one watch of the Node and one of the pods", watches)
	}
	proxy.Inject(testbed.Answer(http.StatusServiceUnavailable))
	proxy.Cut()
	testbed.Eventually(t, func() error {
		body, err := testbed.Get(t, "http://"+address+"/readyz")
		if err == nil || !strings.Contains(body, "kills: ") || !strings.Contains(body, "pods on node "+n.name) {
			return fmt.Errorf("/readyz says %q", body)
		}
		return nil
	})
}

func (d deployment) losesNoRecord(t *testing.T) {
	t.Parallel()
	n, proxy := newNode(t), testbed.NewProxy(t, d.account)
	agent, address := d.start(n, proxy.Config)
	proxy.Inject(testbed.Answer(http.StatusServiceUnavailable)) // the open watches go on
	for pod := range 5 {
		n.startPod()
		n.kill(pod)
	}
	awaitMetrics(t, address, `nodekit_oom_records_total{kind="OOMKilled",namespace="`+n.namespace+`"} 5`)

	time.AfterFunc(time.Second, func() { proxy.Inject(nil) })
	expectCleanExit(t, agent, agent.Stop(t, syscall.SIGTERM))
	if events, condition := n.events(), n.condition("FrequentOOMKills"); len(events) != 5 || !strings.HasPrefix(condition.Message, "5 containers") {
		t.Errorf("got %d Events and %+v", len(events), condition)
	}
}

func (d deployment) namesBadInput(t *testing.T) {
	t.Parallel()
	n, kubeconfig, garbage := newNode(t), testbed.Kubeconfig(t, d.account), filepath.Join(t.TempDir(), "garbage")
	testbed.Check(t, os.WriteFile(garbage, []byte("{\x1b[2J\nnot: [yaml"), 0o600))
	n.startPod()
	good := []string{"-node", n.name, "-kubeconfig", kubeconfig, "-ipam-dir", n.network.Dir, "-listen", "127.0.0.1:0"}
	for cause, change := range map[string][]string{
		"not defined: -nod":            {"-nod", "x"},
		`argument "stray"`:             {"stray"},
		"-node is needed":              {"-node", ""},
		`nodes "typo" not found`:       {"-node", "typo"},
		"-kubeconfig: stat /no/file":   {"-kubeconfig", "/no/file"},
		"-kubeconfig: error loading":   {"-kubeconfig", garbage},
		"-host-root: stat /no/root":    {"-host-root", "/no/root"},
		`-kernel-log is "dmesg"`:       {"-kernel-log", "dmesg"},
		"-ipam-dir /no/such/folder":    {"-ipam-dir", "/no/such/folder"},
		"garbage":                      {"-ipam-dir", garbage},
		networkName:                    {"-ipam-dir", filepath.Dir(n.network.Dir)},
		"-listen: listen tcp: address": {"-listen", "nonsense"},
	} {
		agent := testbed.Start(t, d.binary, slices.Concat(good, change)...)
		if status, said := agent.Wait(t), agent.Stderr(t); status != 1 || strings.Count(said, "\n") != 1 || !strings.Contains(said, cause) || strings.Contains(said, "\x1b") {
			t.Errorf("%q: status %d and %q, want 1 and a line about %s", change, status, said, cause)
		}
	}
}
