package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

const observerClient = "the observer"

// A kill is known by its time, of which each gets a second of its own.
type kill struct {
	pod  string
	unix int64
}

// kills is a pod on each Node, the kills written to them, and what the
// cluster-wide Observer has reported.
type kills struct {
	observer *oom.Observer
	client   oom.Client
	stop     func() // returns once every record is counted
	pods     []*corev1.Pod

	mu       sync.Mutex
	injected map[kill]bool
	visible  map[string]kill // a pod's status shows only its last
	reported map[kill]int
}

// createPod stores pod, and returns it with the status that it is yet to be given.
func createPod(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, error) {
	pod.UID = ""
	created, err := cluster.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	pod.UID, pod.Status.QOSClass = created.UID, created.Status.QOSClass
	return pod, nil
}

// writeStatus does the kubelet's part.
func writeStatus(ctx context.Context, pod *corev1.Pod) error {
	_, err := cluster.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func newKills(t *testing.T, tr *traffic, nodes []string) *kills {
	t.Helper()
	observer, err := oom.New(oom.Options{})
	testbed.Check(t, err)
	k := &kills{
		observer: observer,
		client:   tr.connect(t, observerClient, 3, int(rest.DefaultQPS)).CoreV1(),
		pods:     make([]*corev1.Pod, len(nodes)),
		injected: map[kill]bool{}, visible: map[string]kill{}, reported: map[kill]int{},
	}
	namespace := cluster.Namespace(t)
	times(t, len(nodes), func(ctx context.Context, i int) (err error) {
		pod := oomcase.Pod(namespace, fmt.Sprint("pod-", i))
		pod.Spec.NodeName = nodes[i]
		k.pods[i], err = createPod(ctx, pod)
		return err
	})
	return k
}

func (k *kills) start(t *testing.T) {
	t.Helper()
	k.stop = testbed.Go(t, func(ctx context.Context) error {
		result := make(chan error)
		go func() { result <- k.observer.Run(ctx, k.client, oom.Scope{}) }()
		for record := range k.observer.Records(context.WithoutCancel(ctx)) {
			k.mu.Lock()
			k.reported[kill{record.Pod, record.Time.Unix()}]++
			k.mu.Unlock()
		}
		return <-result
	})
}

func (k *kills) change(ctx context.Context) error {
	i := rand.N(len(k.pods))
	if rand.N(5) == 0 {
		i = 0 // the agent's node has its share in a fleet of any size
	}
	k.mu.Lock()
	next := kill{k.pods[i].Name, 1_600_000_000 + int64(len(k.injected))}
	k.injected[next], k.visible[next.pod] = true, next
	k.mu.Unlock()
	k.pods[i] = oomcase.Restarted(k.pods[i], time.Unix(next.unix, 0))
	return insist(func() error { return writeStatus(ctx, k.pods[i]) })
}

// check fails unless every kill that a pod still shows has been reported.
func (k *kills) check(context.Context) error {
	if !k.observer.HasSynced() {
		return errors.New("the observer has not synced")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, last := range k.visible {
		if k.reported[last] == 0 {
			return fmt.Errorf("%+v was not reported", last)
		}
	}
	return nil
}

// checkEvent fails unless the agent has written an Event for the last kill on its node.
func (k *kills) checkEvent(ctx context.Context) error {
	k.mu.Lock()
	last, killed := k.visible[k.pods[0].Name]
	k.mu.Unlock()
	events, err := cluster.Client.CoreV1().Events(k.pods[0].Namespace).List(ctx, metav1.ListOptions{})
	if err == nil && killed && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.FirstTimestamp.Unix() == last.unix }) {
		err = fmt.Errorf("%+v has no Event", last)
	}
	return err
}

// wantNoneTwiceOrInvented stops the Observer.
func (k *kills) wantNoneTwiceOrInvented(t *testing.T) {
	t.Helper()
	k.stop()
	for reported, count := range k.reported {
		if count > 1 || !k.injected[reported] {
			t.Errorf("%+v was reported %d times; injected: %t", reported, count, k.injected[reported])
		}
	}
}
