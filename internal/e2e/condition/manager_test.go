package condition_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

var (
	failing     = condition.Condition{Type: disk, Status: yes, Reason: "Broken", Message: "disk on fire"}
	noHeartbeat = condition.Options{Heartbeat: -1}
)

func store(tb testing.TB, m *condition.Manager, conditions ...condition.Condition) {
	tb.Helper()
	for _, c := range conditions {
		testbed.Check(tb, m.Set(c))
	}
	ctx, cancel := context.WithTimeout(tb.Context(), testbed.Patience)
	defer cancel()
	testbed.Check(tb, m.Flush(ctx))
}

func isNil(err error) bool { return err == nil }

func awaitErr(t *testing.T, m *condition.Manager, wanted func(error) bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if err := m.Err(); !wanted(err) {
			return errors.Join(errors.New("Err is not as wanted"), err)
		}
		return nil
	})
}

func TestAConditionIsSetClearedAndRemovedWithoutDisturbingOthers(t *testing.T) {
	n := newNode(t)
	m, _ := n.manage(agent(t), condition.Options{})
	store(t, m, failing)
	equal(t, "message", find(n.get(), disk).Message, "disk on fire")

	store(t, m, condition.Condition{Type: disk, Status: no})
	got := find(n.get(), disk)
	equal(t, "after recovery", string(got.Status)+got.Reason+got.Message, "False")

	testbed.Check(t, m.Remove(disk))
	store(t, m)
	n.wantOnlyTheKubelets()
}

func TestARestartKeepsTheTransitionTimeTheOrderAndWhatIsNotSetAgain(t *testing.T) {
	n := node{t, testbed.Name("node")}
	left := func(typ corev1.NodeConditionType) corev1.NodeCondition {
		return corev1.NodeCondition{Type: typ, Status: yes, LastTransitionTime: longAgo}
	}
	n.create(slices.Concat([]corev1.NodeCondition{left("Z"), left("Unset")}, kubelets, []corev1.NodeCondition{left("A"), left("Retired")})...)
	before := order(n.get())

	m, _ := n.manage(agent(t), condition.Options{})
	testbed.Check(t, m.Remove("Retired"))
	store(t, m, condition.Condition{Type: "A", Status: yes}, condition.Condition{Type: "Z", Status: no})
	got := n.get()
	equal(t, "time of the same status", find(got, "A").LastTransitionTime, longAgo)
	equal(t, "time of another status is later", find(got, "Z").LastTransitionTime.After(longAgo.Time), true)
	equal(t, "what was not set", find(got, "Unset"), left("Unset"))
	equal(t, "order", fmt.Sprint(order(got)), fmt.Sprint(before[:len(before)-1]))
}

func TestHostileTextIsStoredAsTextAndIsNoDrift(t *testing.T) {
	n := newNode(t)
	m, stop := n.manage(agent(t), noHeartbeat)
	hostile := "\"},{\"type\":\"Ready\",\"$patch\":\"delete\"}\n\x1b[2J%s\x00\u2028\xff\xed\xa0\x80" + strings.Repeat("é", 3000)
	store(t, m, condition.Condition{Type: disk, Status: yes, Reason: hostile, Message: hostile})
	first, want := n.get(), m.List()[0]
	equal(t, "reason", find(first, disk).Reason, want.Reason)
	equal(t, "message", find(first, disk).Message, want.Message)
	equal(t, "Ready", find(first, corev1.NodeReady).Status, yes)
	store(t, m) // would wait for a repair, if the answer had looked like drift
	testbed.Check(t, m.Err())
	stop()
	equal(t, "version", n.get().ResourceVersion, first.ResourceVersion)
}

func TestLongMessagesAndUnusualTypesAreStoredAndLeaveRoomForTheKubelet(t *testing.T) {
	n := newNode(t)
	m, _ := n.manage(agent(t), noHeartbeat)
	long := strings.Repeat("\x00", 4096) // six bytes each in the patch
	all := []condition.Condition{{Type: "GPU Unhealthy", Status: yes, Message: long}, {Type: "NVLink:0", Status: yes, Message: long}}
	for i := range 254 {
		all = append(all, condition.Condition{Type: corev1.NodeConditionType(fmt.Sprintf("%0317d", i)), Status: yes, Reason: long, Message: long})
	}
	store(t, m, all...)
	got := n.patch(`[{"type":"Ready","status":"False"}]`)
	equal(t, "conditions", len(got.Status.Conditions), len(kubelets)+256)
	equal(t, "messages are whole", find(got, "GPU Unhealthy").Message == long && find(got, "NVLink:0").Message == long, true)
	t.Logf("the Node has %d KiB, with its managed fields", got.Size()>>10)
	equal(t, "under half of etcd's limit", got.Size() < 768<<10, true)
}

func TestDamageIsRepairedWithoutAHeartbeat(t *testing.T) {
	n := newNode(t)
	m, _ := n.manage(agent(t), noHeartbeat)
	store(t, m, failing)
	want := find(n.get(), disk)
	for _, damage := range damages {
		damage.do(n)
		got := n.await(disk, yes)
		got.LastHeartbeatTime = want.LastHeartbeatTime
		equal(t, "after "+damage.name, got, want)
	}
}

func TestWithoutPermissionToWatchTheHeartbeatRepairs(t *testing.T) {
	n := newNode(t)
	clock := clocktest.NewFake(time.Now())
	m, _ := n.manage(cluster.User(t, patchStatus), condition.Options{Clock: clock})
	store(t, m, failing)
	testbed.Check(t, m.Err())
	n.patch(`[{"type":"DiskFailing","$patch":"delete"}]`)
	clock.Step(4 * time.Minute) // the earliest heartbeat
	testbed.Eventually(t, func() error {
		if find(n.get(), disk).Status == yes {
			return nil
		}
		clock.Step(2 * time.Second)
		return errors.New("not repaired")
	})
}

func TestWithoutPermissionToPatchErrAndRunSaySo(t *testing.T) {
	m, err := condition.New(testbed.NewClient(t, cluster.User(t, watchNodes)).CoreV1().Nodes(), newNode(t).name, condition.Options{})
	testbed.Check(t, err)
	testbed.Check(t, m.Set(failing))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "Run is forbidden", apierrors.IsForbidden(m.Run(ctx)), true)
	equal(t, "Err after Run", m.Err(), condition.ErrStopped)

	m, _ = newNode(t).manage(cluster.User(t, watchNodes), condition.Options{})
	testbed.Check(t, m.Set(failing))
	awaitErr(t, m, apierrors.IsForbidden)
	testbed.Check(t, m.Release(disk)) // or its Run would fail the test
}

func TestAMissingNodeIsNamedAndWaitedFor(t *testing.T) {
	n := node{t, testbed.Name("node")}
	m, _ := n.manage(agent(t), condition.Options{Clock: clocktest.NewFake(time.Now())}) // so no retry falls due
	testbed.Check(t, m.Set(failing))
	awaitErr(t, m, apierrors.IsNotFound)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := m.Flush(ctx); !apierrors.IsNotFound(err) || !strings.Contains(err.Error(), n.name) {
		t.Errorf("Flush: %v", err)
	}
	n.create()
	n.await(disk, yes)
}

func TestNoUpdateIsLostWhenStoppedRightAfterSet(t *testing.T) {
	n, user := newNode(t), agent(t)
	for _, wait := range []time.Duration{0, 100 * time.Millisecond} {
		for round := range 30 {
			m, stop := n.manage(user, condition.Options{})
			if round%2 == 0 {
				store(t, m, failing) // up and running, rather than starting
			}
			message := fmt.Sprint(wait, round)
			testbed.Check(t, m.Set(condition.Condition{Type: disk, Status: no, Message: message}))
			time.Sleep(wait)
			stop()
			equal(t, "message", find(n.get(), disk).Message, message)
		}
	}
}

func TestEchoesOfABurstCauseNoFurtherWrite(t *testing.T) {
	n, proxy := newNode(t), testbed.NewProxy(t, agent(t))
	m, stop := n.manage(proxy.Config, noHeartbeat)
	for i := range 6 { // the last waits a second, in which the echoes arrive
		store(t, m, condition.Condition{Type: disk, Status: yes, Message: strconv.Itoa(i)})
	}
	testbed.Check(t, m.Err())
	stop()
	if got := patches(proxy); got > 6+2 { // up to two reads while the watch opens
		t.Errorf("%d patches", got)
	}
}

func patches(proxy *testbed.Proxy) int {
	return len(slices.DeleteFunc(proxy.Requests(), func(r testbed.Request) bool { return r.Method != http.MethodPatch }))
}

func TestTwoManagersThatDisagreeBackOffAndReportIt(t *testing.T) {
	n, proxy := newNode(t), testbed.NewProxy(t, agent(t))
	start := time.Now()
	a, _ := n.manage(proxy.Config, condition.Options{})
	b, _ := n.manage(proxy.Config, condition.Options{})
	store(t, a, failing)
	store(t, b, condition.Condition{Type: disk, Status: no})
	for _, m := range []*condition.Manager{a, b} {
		awaitErr(t, m, func(err error) bool { return err != nil && strings.Contains(err.Error(), "keeps changing DiskFailing") })
	}
	time.Sleep(time.Until(start.Add(2 * time.Second)))
	t.Logf("%d patches in %v", patches(proxy), time.Since(start))
	if got := patches(proxy); got > 25 {
		t.Errorf("%d patches in %v", got, time.Since(start))
	}
}

func TestAWriteWhoseAnswerNeverComesTimesOutAndIsNotTakenAsUnstored(t *testing.T) {
	n, proxy := newNode(t), testbed.NewProxy(t, cluster.User(t, patchStatus))
	clock := clocktest.NewFake(time.Now())
	m, _ := n.manage(proxy.Config, condition.Options{Clock: clock})
	healthy := condition.Condition{Type: disk, Status: no}
	store(t, m, healthy)

	proxy.Inject(func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		upstream.ServeHTTP(httptest.NewRecorder(), r)
		testbed.Hang(w, r, upstream)
	})
	testbed.Check(t, m.Set(failing))
	n.await(disk, yes)
	proxy.Inject(nil)
	testbed.Check(t, m.Set(healthy))
	clock.Step(35 * time.Second)
	awaitErr(t, m, func(err error) bool { return errors.Is(err, context.DeadlineExceeded) })
	clock.Step(time.Second)
	n.await(disk, no)
}

func TestAChangeMadeDuringAnOutageLandsAndRepairsResume(t *testing.T) {
	n, proxy := newNode(t), testbed.NewProxy(t, agent(t))
	m, _ := n.manage(proxy.Config, noHeartbeat)
	store(t, m, condition.Condition{Type: disk, Status: no})
	proxy.Inject(testbed.Answer(http.StatusInternalServerError))
	proxy.Cut()
	testbed.Check(t, m.Set(failing))
	awaitErr(t, m, apierrors.IsInternalError)

	proxy.Inject(nil)
	n.await(disk, yes)
	n.patch(`null`)
	n.await(disk, yes)
}
