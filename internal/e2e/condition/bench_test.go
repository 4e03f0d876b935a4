package condition_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/e2e/testbed"
)

// A Manager's limits would be all that a tight loop measured, so each sample has
// a new Manager. The floor is one bare patch of the changed condition.

// pause lets the server open or close a Manager's watch before a sample begins.
const pause = 5 * time.Millisecond

// A bench is a Node, an agent's client and an outsider's watch.
type bench struct {
	node
	user    *rest.Config
	nodes   condition.Client
	watcher watcher
}

func newBench(b *testing.B) bench {
	b.Helper()
	n, user := newNode(b), agent(b)
	user.ContentType, user.QPS = runtime.ContentTypeProtobuf, -1
	return bench{n, user, testbed.NewClient(b, user).CoreV1().Nodes(), n.watch(user)}
}

// start returns a Manager that is at rest with that many conditions.
func (b bench) start(conditions int) (m *condition.Manager, stop func()) {
	m, stop = b.manage(b.user, condition.Options{})
	all := []condition.Condition{failing}
	for i := range conditions - 1 {
		all = append(all, condition.Condition{Type: corev1.NodeConditionType(fmt.Sprint("Other", i)), Status: no, Reason: "Fine"})
	}
	all[0].Message = testbed.Name("start")
	store(b.tb, m, all...)
	b.awaitMessage(all[0].Message)
	time.Sleep(pause)
	return m, stop
}

func (b bench) awaitMessage(message string) {
	b.watcher.until(func(c corev1.NodeCondition) bool { return c.Message == message })
}

// barePatch times a patch until it is visible, which may be before its answer.
func (b bench) barePatch(message string) (took time.Duration) {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"DiskFailing","status":"True","reason":"Broken","message":%q,`+
		`"lastHeartbeatTime":%[2]q,"lastTransitionTime":%[2]q}]}}`, message, time.Now().UTC().Format(time.RFC3339))
	answered := make(chan error)
	start := time.Now()
	go func() {
		_, err := b.nodes.Patch(b.tb.Context(), b.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		answered <- err
	}()
	b.awaitMessage(message)
	took = time.Since(start)
	testbed.Check(b.tb, <-answered)
	return took
}

// reportMedian takes samples, and reports their median in place of the loop's time.
func reportMedian(b *testing.B, sample func(message string) time.Duration) {
	b.Helper()
	var samples []time.Duration
	for b.Loop() {
		samples = append(samples, sample(strconv.Itoa(len(samples))))
	}
	slices.Sort(samples)
	b.ReportMetric(float64(samples[len(samples)/2]), "ns/op")
}

func BenchmarkConditionSetUntilVisible(b *testing.B) {
	for _, conditions := range []int{1, 10} {
		b.Run(fmt.Sprintf("conditions=%d/impl=nodekit", conditions), func(b *testing.B) {
			bench := newBench(b)
			reportMedian(b, func(message string) time.Duration {
				m, stop := bench.start(conditions)
				defer stop()
				start := time.Now()
				testbed.Check(b, m.Set(condition.Condition{Type: disk, Status: no, Reason: "Fine", Message: message}))
				bench.awaitMessage(message)
				return time.Since(start)
			})
		})
		b.Run(fmt.Sprintf("conditions=%d/impl=bare-patch", conditions), func(b *testing.B) {
			bench := newBench(b)
			reportMedian(b, func(message string) time.Duration {
				_, stop := bench.start(conditions) // for the same Node
				stop()
				time.Sleep(pause)
				return bench.barePatch(message)
			})
		})
	}
}

// Before each sample the message changes until it has used up its writes, and one more
// change of it waits its turn. That is the state in which constant churn keeps a Manager.
func BenchmarkConditionFlipWhileTheMessageChurns(b *testing.B) {
	churned := func(bench bench) (*condition.Manager, func()) {
		m, stop := bench.start(1)
		churning := failing
		for range 2 {
			churning.Message = testbed.Name("churn")
			testbed.Check(bench.tb, m.Set(churning))
			bench.awaitMessage(churning.Message)
		}
		churning.Message = "waits its turn"
		testbed.Check(bench.tb, m.Set(churning))
		time.Sleep(pause)
		return m, stop
	}
	b.Run("impl=nodekit", func(b *testing.B) {
		bench := newBench(b)
		reportMedian(b, func(message string) time.Duration {
			m, stop := churned(bench)
			defer stop()
			start := time.Now()
			testbed.Check(b, m.Set(condition.Condition{Type: disk, Status: no, Reason: "Fine", Message: message}))
			bench.awaitMessage(message)
			return time.Since(start)
		})
	})
	b.Run("impl=bare-patch", func(b *testing.B) {
		bench := newBench(b)
		reportMedian(b, func(message string) time.Duration {
			_, stop := churned(bench) // for the same Node
			stop()
			time.Sleep(pause)
			return bench.barePatch(message)
		})
	})
}

// The time runs from the answer to the damaging request until the repair is visible.
func BenchmarkConditionRepair(b *testing.B) {
	for _, damage := range damages {
		b.Run("after="+damage.name+"/impl=nodekit", func(b *testing.B) {
			bench := newBench(b)
			reportMedian(b, func(string) time.Duration {
				_, stop := bench.start(1)
				defer stop()
				damage.do(bench.node)
				start := time.Now()
				bench.watcher.until(func(c corev1.NodeCondition) bool { return c.Status != yes })
				bench.watcher.until(func(c corev1.NodeCondition) bool { return c.Status == yes })
				return time.Since(start)
			})
		})
	}
}
