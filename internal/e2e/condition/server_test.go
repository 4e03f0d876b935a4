package condition_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// These tests pin what the manager's design assumes of the API server.

func TestServerSideApplyDeletesWhatIsNotReportedAgainButAPatchDoesNot(t *testing.T) {
	n := newNode(t)
	apply := func(reported ...corev1.NodeConditionType) *corev1.Node {
		status := corev1apply.NodeStatus()
		for _, typ := range reported {
			status.WithConditions(corev1apply.NodeCondition().WithType(typ).WithStatus(yes))
		}
		node, err := cluster.Client.CoreV1().Nodes().ApplyStatus(t.Context(), corev1apply.Node(n.name).WithStatus(status), metav1.ApplyOptions{FieldManager: "agent"})
		testbed.Check(t, err)
		return node
	}
	equal(t, "B when applied", find(apply("A", "B"), "B").Status, yes)
	equal(t, "B after applying A", find(apply("A"), "B").Status, "")

	n.patch(`[{"type":"A","status":"True"},{"type":"B","status":"True"}]`)
	equal(t, "B after patching A", find(n.patch(`[{"type":"A","status":"False"}]`), "B").Status, yes)
}

func TestTheServerKeepsOmittedTextAndClearsEmptyText(t *testing.T) {
	n := newNode(t)
	n.patch(`[{"type":"A","status":"True","reason":"Broken","message":"disk on fire"}]`)
	equal(t, "omitted", find(n.patch(`[{"type":"A","status":"False"}]`), "A"),
		corev1.NodeCondition{Type: "A", Status: no, Reason: "Broken", Message: "disk on fire"})
	equal(t, "empty", find(n.patch(`[{"type":"A","status":"False","reason":"","message":""}]`), "A"),
		corev1.NodeCondition{Type: "A", Status: no})
}

func TestTheServerRemovesOneTypeForDeleteAndAllForNull(t *testing.T) {
	n := newNode(t)
	n.patch(`[{"type":"A","status":"True"}]`)
	n.patch(`[{"type":"A","$patch":"delete"}]`)
	n.wantOnlyTheKubelets()
	equal(t, "conditions after null", len(n.patch(`null`).Status.Conditions), 0)
	equal(t, "conditions after deleting from none", len(n.patch(`[{"type":"A","$patch":"delete"}]`).Status.Conditions), 0)
}

func TestTheServerTakesThePatchsOrderAsARealWrite(t *testing.T) {
	n := newNode(t)
	const a, b = `{"type":"A","status":"True"}`, `{"type":"B","status":"True"}`
	version := n.patch(`[` + a + `,` + b + `]`).ResourceVersion
	equal(t, "version after the same order", n.patch(`[`+a+`,`+b+`]`).ResourceVersion, version)
	equal(t, "same version after another order", n.patch(`[`+b+`,`+a+`]`).ResourceVersion == version, false)
}

func TestTheServerStoresWholeSecondsAndChecksAlmostNothing(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	got := find(newNode(t).patch(`[{"type":"no name!","status":"maybe","reason":"a`+"\xff"+`b","message":"`+long+
		`","lastTransitionTime":"2020-01-01T00:00:00.9Z"}]`), "no name!")
	equal(t, "status", got.Status, "maybe")
	equal(t, "reason", got.Reason, "a\uFFFDb")
	equal(t, "message length", len(got.Message), len(long))
	equal(t, "time", got.LastTransitionTime.UnixMilli(), 1577836800_000)
}

func TestAnEmptyPatchReadsTheNodeWithOnlyPermissionToPatchItsStatus(t *testing.T) {
	n := newNode(t)
	before := n.get()
	nodes := testbed.NewClient(t, cluster.User(t, patchStatus)).CoreV1().Nodes()
	got, err := nodes.Patch(t.Context(), n.name, types.StrategicMergePatchType, []byte("{}"), metav1.PatchOptions{}, "status")
	testbed.Check(t, err)
	equal(t, "version", got.ResourceVersion, before.ResourceVersion)
	equal(t, "conditions", fmt.Sprint(order(got)), fmt.Sprint(order(before)))
}

func TestAWatchByNameFollowsTheNodeAcrossRecreation(t *testing.T) {
	n := newNode(t)
	events := n.watch(cluster.User(t, watchNodes))
	equal(t, "event", events.next().Type, watch.Added)
	newNode(t)
	n.destroy()
	equal(t, "event", events.next().Type, watch.Deleted)
	n.create()
	equal(t, "event", events.next().Type, watch.Added)
}
