package condition_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	utilsclocktest "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

type steppedClock interface {
	clock.Clock
	Step(time.Duration)
}

func TestAllTimeComesFromTheGivenClock(t *testing.T) {
	start := time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]steppedClock{
		"clocktest":      clocktest.NewFake(start),
		"k8s.io/utils":   utilsclocktest.NewFakeClock(start),
		"from time zero": clocktest.NewFake(time.Time{}),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, condition.Options{Clock: c}, func(r *rig) {
				step := func(d time.Duration) {
					c.Step(d)
					synctest.Wait()
				}
				r.run()
				for i := range 4 {
					r.put(condition.Condition{Type: disk, Status: flip(i), TTL: time.Minute})
				}
				synctest.Sleep(time.Hour) // of the bubble's time
				r.wantWrites(3)
				step(5 * time.Second)
				r.wantStored(disk, no)
				step(55 * time.Second)
				r.wantStored(disk, unknown)
				equal(r.t, "heartbeat time", r.server.stored(disk).LastHeartbeatTime.Unix(), c.Now().Unix())
				step(6 * time.Minute)
				r.wantWrites(6)

				r.server.inject(hang)
				r.set(disk, no)
				step(35 * time.Second)
				testkit.ErrorContains(r.t, r.Err(), "deadline exceeded")
				r.server.inject(nil)
				step(time.Second)
				r.wantStored(disk, no)

				r.server.inject(failWith(errInternal))
				r.set(disk, yes)
				testkit.ErrorContains(r.t, r.stop(), "changes not stored") // with no further step
			})
		})
	}
}

// fakeNodes is client-go's fake, which has no resource versions and ignores
// field selectors.
type fakeNodes struct {
	typedcorev1.NodeInterface
	t      *testing.T
	client *fake.Clientset
}

// newFakeNodes leaves out field management, which costs milliseconds for each request.
func newFakeNodes(t *testing.T) fakeNodes {
	t.Helper()
	return fakeNodesOn(t, fake.NewSimpleClientset())
}

func fakeNodesOn(t *testing.T, client *fake.Clientset) fakeNodes {
	t.Helper()
	nodes := fakeNodes{client.CoreV1().Nodes(), t, client}
	nodes.create(nodeName)
	return nodes
}

func (n fakeNodes) create(name string, conditions ...corev1.NodeCondition) {
	node := &corev1.Node{Name: name, Status: corev1.NodeStatus{Conditions: conditions}}
	_, err := n.Create(n.t.Context(), node, metav1.CreateOptions{})
	equal(n.t, "Create", err, nil)
	synctest.Wait()
}

func (n fakeNodes) stored(typ corev1.NodeConditionType) corev1.NodeCondition {
	node, err := n.Get(n.t.Context(), nodeName, metav1.GetOptions{})
	equal(n.t, "Get", err, nil)
	return find(node.Status.Conditions, typ)
}

func (n fakeNodes) patches() (count int) {
	for _, action := range n.client.Actions() {
		if action.Matches("patch", "nodes/status") {
			count++
		}
	}
	return count
}

func TestOnTheFakeClientsetOnlyOurNodeCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := fakeNodesOn(t, fake.NewClientset())
		r := rigOn(t, nodes, condition.Options{})
		r.run()
		nodes.create("other", corev1.NodeCondition{Type: disk, Status: yes, LastTransitionTime: longAgo})
		r.set(disk, yes)
		r.check(nodes.Delete(t.Context(), "other", metav1.DeleteOptions{}))
		synctest.Wait()
		equal(t, "transition time", nodes.stored(disk).LastTransitionTime.Unix(), time.Now().Unix())
		equal(t, "patches", nodes.patches(), 1)

		_, err := nodes.UpdateStatus(t.Context(), &corev1.Node{Name: nodeName}, metav1.UpdateOptions{})
		r.check(err)
		synctest.Wait()
		equal(t, "after an overwrite", nodes.stored(disk).Status, yes)

		r.check(nodes.Delete(t.Context(), nodeName, metav1.DeleteOptions{}))
		synctest.Wait()
		testkit.ErrorContains(t, r.Err(), "not found")
		nodes.create(nodeName)
		equal(t, "on a new Node", nodes.stored(disk).Status, yes)

		r.remove(disk)
		equal(t, "after Remove", nodes.stored(disk).Type, "")
	})
}

func TestOnTheFakeClientsetEchoesAreNeverRepaired(t *testing.T) {
	for range 20 { // the watch races the writes
		synctest.Test(t, func(t *testing.T) {
			nodes := newFakeNodes(t)
			r := rigOn(t, nodes, condition.Options{Clock: clocktest.NewFake(time.Now())})
			r.run()
			for i := range 5 {
				r.check(r.Set(condition.Condition{Type: disk, Status: yes, Message: strconv.Itoa(i)}))
				r.check(r.flush(time.Minute))
			}
			synctest.Wait()
			r.check(r.flush(time.Minute))
			equal(t, "message", nodes.stored(disk).Message, "4")
			equal(t, "writes", r.metric("writes_total"), 5)
			equal(t, "repairs", r.metric("repairs_total"), 0)
		})
	}
}

func TestTwoManagersThatDisagreeBackOffAndReportIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := newFakeNodes(t)
		a, b := rigOn(t, nodes, condition.Options{}), rigOn(t, nodes, condition.Options{})
		writes := func() float64 { return a.metric("writes_total") + b.metric("writes_total") }
		a.run()
		b.run()
		a.set(disk, yes)
		b.set(disk, no)
		synctest.Sleep(2 * time.Second)
		early := writes()
		for range 360 {
			synctest.Sleep(10 * time.Second)
			testkit.ErrorContains(t, a.Err(), "keeps changing DiskFailing")
			testkit.ErrorContains(t, b.Err(), "keeps changing DiskFailing")
		}
		t.Logf("%v writes in 2 s, %v in an hour", early, writes())
		if early > 14 || writes() > 100 {
			t.Error("too many writes")
		}
		equal(t, "in_sync", a.metric("in_sync"), 0)
		equal(t, "log lines", strings.Count(a.log.String(), "conflict"), 1)

		a.set(network, yes)
		equal(t, "a type outside the conflict", nodes.stored(network).Status, yes)

		b.check(b.stop())
		synctest.Sleep(4 * time.Minute)
		a.check(a.Err())
		equal(t, "after the conflict", nodes.stored(disk).Status, yes)
	})
}

func TestTwoManagersThatAgreeSettleOnTheEarlierTransitionTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := newFakeNodes(t)
		a, b := rigOn(t, nodes, condition.Options{}), rigOn(t, nodes, condition.Options{})
		a.run()
		b.run()
		a.set(disk, no)
		b.set(disk, no)
		equal(t, "repairs", a.metric("repairs_total")+b.metric("repairs_total"), 0)

		synctest.Sleep(time.Minute)
		first := time.Now()
		a.set(disk, yes)
		synctest.Sleep(3 * time.Second)
		b.set(disk, yes)
		synctest.Sleep(5 * time.Minute)
		a.check(a.Err())
		b.check(b.Err())
		equal(t, "transition time", nodes.stored(disk).LastTransitionTime.Unix(), first.Unix())
	})
}

// Users' tests wait for a timer before they step the clock, and a stray one would mislead them.
func TestNoTimerOutlivesItsPurpose(t *testing.T) {
	clk := utilsclocktest.NewFakeClock(time.Now())
	inBubble(t, condition.Options{Clock: clk, Heartbeat: -1}, func(r *rig) {
		r.run()
		idle := clk.Waiters() // the watch's
		r.put(condition.Condition{Type: disk, Status: no, TTL: time.Minute})
		clk.Step(time.Minute)
		r.wantStored(disk, unknown)
		equal(r.t, "timers after an expiry and its write", clk.Waiters(), idle)

		release := make(chan struct{})
		r.addCheck(condition.Check{Type: network, Probe: func(context.Context) error { <-release; return nil }})
		clk.Step(every)
		synctest.Wait() // the second round waits for the first call
		close(release)
		r.wantStored(network, no)
		equal(r.t, "timers between two rounds of a check", clk.Waiters(), idle+1)

		r.put(condition.Condition{Type: disk, Status: no, TTL: time.Minute})
		r.check(r.stop())
		equal(r.t, "timers after Run", clk.Waiters(), 0)
	})
}
