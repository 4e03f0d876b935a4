package oom_test

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

func TestOomwatch(t *testing.T) {
	binary := testbed.Build(t, "oomwatch")
	for name, test := range map[string]func(*testing.T, string){
		"prints the recent past, and text as text": testPrinting,
		"explains a mistake in one line":           testMistakes,
		"misses no kill when the leader is killed": testFailover,
		"stops when it cannot renew its Lease":     testLostLease,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, binary)
		})
	}
}

// printed returns the records in a namespace of which a process has written whole lines.
func printed(t *testing.T, p *testbed.Process, namespace string) []oom.Record {
	t.Helper()
	var records []oom.Record
	for line := range strings.Lines(p.Stdout(t)) {
		if strings.HasSuffix(line, "\n") && strings.Contains(line, namespace) {
			var record oom.Record
			testbed.Check(t, json.Unmarshal([]byte(line), &record))
			records = append(records, record)
		}
	}
	return records
}

func awaitOutput(t *testing.T, p *testbed.Process, text string) {
	t.Helper()
	await(t, text, func() bool { return strings.Contains(p.Stdout(t), text) })
}

func stop(t *testing.T, p *testbed.Process, signal os.Signal) {
	t.Helper()
	if status := p.Stop(t, signal); status != 0 {
		t.Errorf("status %d after %v, want 0", status, signal)
	}
}

func testPrinting(t *testing.T, binary string) {
	t.Helper()
	const hostile = "a\"\n\x1b[31m\u009b%s\U000e0001z"
	namespace, kubeconfig := cluster.Namespace(t), testbed.Kubeconfig(t, cluster.Config)
	recently := time.Now().Add(-30 * time.Minute).UTC()
	createKilled(t, namespace, "too-old", recently.Add(-time.Hour))
	createKilled(t, namespace, "recent", recently)
	table := testbed.Start(t, binary, "-kubeconfig", kubeconfig, "-since", "1h")
	lines := testbed.Start(t, binary, "-kubeconfig", kubeconfig, "-since", "1h", "-output", "json")
	event := oomcase.Event(oomcase.Pod(namespace, "hostile"), recently)
	event.Annotations["offending_containers"] = hostile
	createEvent(t, event)

	for signal, p := range map[os.Signal]*testbed.Process{os.Interrupt: table, syscall.SIGTERM: lines} {
		awaitOutput(t, p, "recent")
		awaitOutput(t, p, "hostile")
		stop(t, p, signal)
		out := p.Stdout(t)
		if strings.Contains(out, "too-old") || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || p.Stderr(t) != "" {
			t.Errorf("printed %q and %q", out, p.Stderr(t))
		}
	}
	words := strings.Join(strings.Fields(table.Stdout(t)), " ")
	for _, row := range []string{
		"TIME KIND NAMESPACE POD CONTAINER REQUEST LIMIT USAGE PROCESS NODE",
		recently.Format(time.RFC3339) + " OOMKilled " + namespace + " recent app 64Mi 128Mi - - node-a",
		" Evicted " + namespace + ` hostile a"\n\x1b[31m\u009b%s\U000e0001z - - 300Mi - node-a`,
	} {
		if !strings.Contains(words, row) {
			t.Errorf("the table lacks %q", row)
		}
	}
	if !slices.ContainsFunc(printed(t, lines, namespace), func(r oom.Record) bool { return r.Container == hostile }) {
		t.Error("the JSON does not give the name back")
	}
}

func testMistakes(t *testing.T, binary string) {
	t.Helper()
	nobody := testbed.Kubeconfig(t, cluster.User(t))
	for args, want := range map[string]string{
		"-wrong":               "-wrong",
		"-output=yaml":         "table or json",
		"-kernel-log=dmesg":    "device, poll or none",
		"-node=a b":            "Scope.Node",
		"-since=-1h":           "-since",
		"-since=yesterday":     "-since",
		"-lease=no-namespace":  "namespace/name",
		"-lease=default/lock":  `cannot get resource "leases"`,
		"-kubeconfig=not-here": "not-here",
		"-output=json":         "no permission to list and watch",
	} {
		p := testbed.Start(t, binary, "-kubeconfig", nobody, args)
		if status, text := p.Wait(t), p.Stderr(t); status != 1 || strings.Count(text, "\n") != 1 || !strings.Contains(text, want) {
			t.Errorf("%s: status %d and %q, want 1 and one line with %q", args, status, text, want)
		}
	}
}

// deploy applies the manifest, and returns what starts a replica as it would.
func deploy(t *testing.T, binary string) (startReplica func() *testbed.Process) {
	t.Helper()
	cluster.Apply(t, "examples/oomwatch/deployment.yaml")
	deployment, err := cluster.Client.AppsV1().Deployments("nodekit").Get(t.Context(), "oomwatch", metav1.GetOptions{})
	testbed.Check(t, err)
	if *deployment.Spec.Replicas != 2 {
		t.Errorf("%d replicas, want 2", *deployment.Spec.Replicas)
	}
	pod := deployment.Spec.Template.Spec
	config := cluster.ServiceAccount(t, "nodekit", pod.ServiceAccountName)
	reviews := testbed.NewClient(t, config).AuthorizationV1().SelfSubjectAccessReviews()
	for _, access := range []*authorizationv1.ResourceAttributes{
		{Verb: "watch", Resource: "pods"},
		{Verb: "get", Group: "coordination.k8s.io", Resource: "leases", Namespace: "nodekit", Name: "oomwatch"},
	} {
		request := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: access}}
		await(t, "the authorizer to learn the roles", func() bool {
			review, err := reviews.Create(t.Context(), request, metav1.CreateOptions{})
			return err == nil && review.Status.Allowed
		})
	}
	args := slices.Concat(pod.Containers[0].Args, []string{"-kubeconfig", testbed.Kubeconfig(t, config)})
	return func() *testbed.Process { return testbed.Start(t, binary, args...) }
}

func leaseHolder(t *testing.T) string {
	t.Helper()
	lease, err := cluster.Client.CoordinationV1().Leases("nodekit").Get(t.Context(), "oomwatch", metav1.GetOptions{})
	testbed.Check(t, err)
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func testFailover(t *testing.T, binary string) {
	t.Helper()
	namespace, startReplica := cluster.Namespace(t), deploy(t, binary)
	leader := startReplica()
	await(t, "a leader", func() bool { return leaseHolder(t) != "" })
	standby := startReplica()
	createKilled(t, namespace, "before", time.Now().Add(time.Minute)) // a node's clock may be ahead
	awaitOutput(t, leader, `"before"`)
	if out := standby.Stdout(t); out != "" {
		t.Errorf("the standby printed %q", out)
	}

	dead := leaseHolder(t)
	leader.Stop(t, os.Kill)
	createKilled(t, namespace, "between", time.Now())
	createEvent(t, oomcase.Event(oomcase.Pod(namespace, "evicted-between"), time.Now()))
	if leaseHolder(t) != dead {
		t.Fatal("the standby took over too soon for this test to prove anything")
	}
	awaitOutput(t, standby, `"between"`)
	awaitOutput(t, standby, `"evicted-between"`)
	createKilled(t, namespace, "after", time.Now())
	awaitOutput(t, standby, `"after"`)
	stop(t, standby, syscall.SIGTERM)
	if holder := leaseHolder(t); holder != "" {
		t.Errorf("%s still holds the Lease after an orderly stop", holder)
	}

	// With no replica running, the Lease still tells the next where to start.
	createKilled(t, namespace, "unattended", time.Now().Add(-time.Minute))
	last := startReplica()
	awaitOutput(t, last, `"unattended"`)
	stop(t, last, syscall.SIGTERM)

	ids := map[string]bool{}
	for _, p := range []*testbed.Process{leader, standby, last} {
		for _, record := range printed(t, p, namespace) {
			ids[record.ID] = true
		}
	}
	if len(ids) != 5 {
		t.Errorf("got the IDs %v, want one for each of 4 kills and an eviction", ids)
	}
}

func testLostLease(t *testing.T, binary string) {
	t.Helper()
	namespace, proxy := cluster.Namespace(t), testbed.NewProxy(t, cluster.Config)
	createKilled(t, namespace, "seen", time.Now())
	p := testbed.Start(t, binary, "-kubeconfig", testbed.Kubeconfig(t, proxy.Config), "-since", "1h", "-lease", namespace+"/lock")
	awaitOutput(t, p, namespace)
	proxy.Inject(testbed.Answer(http.StatusInternalServerError))
	if status := p.Wait(t); status != 1 || !strings.HasSuffix(p.Stderr(t), "lost the Lease "+namespace+"/lock\n") {
		t.Errorf("status %d and %q", status, p.Stderr(t))
	}
}
