package oom_test

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	runtimecache "sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/nodekit/nodekit/internal/e2e/testbed"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

func TestEveryCaseThroughRealInformersAndRun(t *testing.T) {
	oomcase.Each(t, filepath.Join(testbed.Root(t), "oom/testdata/cases"), func(t *testing.T, c oomcase.Case) {
		t.Helper()
		t.Parallel()
		p := &player{t: t, namespace: cluster.Namespace(t), uids: map[types.UID]types.UID{}}
		for _, step := range c.Steps {
			if step.Listed() {
				p.play(step)
			}
		}
		p.consumers = map[string]*consumer{
			"Run":                     run(t, cluster.Config, oom.Options{}, oom.Scope{Namespace: p.namespace}),
			"RunFrom":                 runFromCache(t, oom.Scope{Namespace: p.namespace}),
			"informers":               inform(t, p.namespace, coreEvents),
			"events.k8s.io informers": inform(t, p.namespace, v1Events),
		}
		for i, step := range c.Steps {
			if i > 0 && (step.Pod == nil) != (c.Steps[i-1].Pod == nil) {
				p.settle()
			}
			if !step.Listed() {
				p.play(step)
			}
		}
		p.settle()

		for i := range c.Want {
			c.Want[i].Namespace = p.namespace
		}
		for name, consumer := range p.consumers {
			t.Run(name, func(t *testing.T) {
				c.Check(t, slices.DeleteFunc(consumer.all(), func(r oom.Record) bool { return strings.HasPrefix(r.Pod, "marker-") }))
			})
		}
	})
}

func coreEvents(f informers.SharedInformerFactory) cache.SharedIndexInformer {
	return f.Core().V1().Events().Informer()
}

func v1Events(f informers.SharedInformerFactory) cache.SharedIndexInformer {
	return f.Events().V1().Events().Informer()
}

// runFromCache returns the consumer of an Observer that has synced on the informers of
// a controller-runtime cache. They hold every namespace's pods and Events.
func runFromCache(t *testing.T, scope oom.Scope) *consumer {
	t.Helper()
	objects, err := runtimecache.New(cluster.Config, runtimecache.Options{})
	testbed.Check(t, err)
	pods, err := objects.GetInformer(t.Context(), &corev1.Pod{})
	testbed.Check(t, err)
	events, err := objects.GetInformer(t.Context(), &corev1.Event{})
	testbed.Check(t, err)
	c := newConsumer(t, oom.Options{})
	testbed.Go(t, objects.Start)
	testbed.Go(t, func(ctx context.Context) error { return c.RunFrom(ctx, scope, pods, events) })
	await(t, "RunFrom to sync", c.HasSynced)
	return c
}

// inform returns the consumer of an Observer that is the handler of synced informers.
func inform(t *testing.T, namespace string, eventInformer func(informers.SharedInformerFactory) cache.SharedIndexInformer) *consumer {
	t.Helper()
	c := newConsumer(t, oom.Options{})
	pods := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace))
	events := informers.NewSharedInformerFactoryWithOptions(cluster.Client, 0, informers.WithNamespace(namespace),
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.FieldSelector = oom.EventSelector }))
	for factory, informer := range map[informers.SharedInformerFactory]cache.SharedIndexInformer{
		pods: pods.Core().V1().Pods().Informer(), events: eventInformer(events),
	} {
		registration, err := informer.AddEventHandler(c.Observer)
		testbed.Check(t, err)
		factory.Start(t.Context().Done())
		t.Cleanup(factory.Shutdown)
		await(t, "an informer to sync", registration.HasSynced)
	}
	return c
}

// A player writes the steps of a case to the API server, in a namespace of its own.
type player struct {
	t         *testing.T
	namespace string
	uids      map[types.UID]types.UID // from the case's to the server's
	consumers map[string]*consumer
}

// settle waits until every consumer has had all steps so far. Each watch is in
// order, but pods and Events race.
func (p *player) settle() {
	killed, evicted := testbed.Name("marker"), testbed.Name("marker")
	createKilled(p.t, p.namespace, killed, longAgo)
	createEvent(p.t, oomcase.Event(oomcase.Pod(p.namespace, evicted), longAgo))
	for _, c := range p.consumers {
		for _, marker := range []string{killed, evicted} {
			await(p.t, marker, func() bool { return slices.ContainsFunc(c.all(), func(r oom.Record) bool { return r.Pod == marker }) })
		}
	}
}

func (p *player) play(step oomcase.Step) {
	if step.Event != nil {
		p.writeEvent(step.Event.DeepCopy())
		return
	}
	pod := step.Pod.DeepCopy()
	pod.Namespace = p.namespace
	stored, err := cluster.Client.CoreV1().Pods(p.namespace).Get(p.t.Context(), pod.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		p.uids[pod.UID] = createPod(p.t, pod).UID
	case err != nil:
		p.t.Fatal(err)
	case stored.UID != p.uids[pod.UID]:
		deletePod(p.t, stored)
		p.uids[pod.UID] = createPod(p.t, pod).UID
	default:
		p.writeSpec(stored, pod)
		writeStatus(p.t, pod)
	}
	if step.Op == "delete" {
		deletePod(p.t, pod)
	}
}

// writeSpec makes the two changes that a pod's spec allows, each by its subresource.
func (p *player) writeSpec(stored, pod *corev1.Pod) {
	pods := cluster.Client.CoreV1().Pods(p.namespace)
	var err error
	for i, container := range pod.Spec.Containers {
		if resources := &stored.Spec.Containers[i].Resources; !equality.Semantic.DeepDerivative(container.Resources, *resources) {
			*resources = container.Resources
			stored, err = pods.UpdateResize(p.t.Context(), pod.Name, stored, metav1.UpdateOptions{})
			testbed.Check(p.t, err)
		}
	}
	if len(stored.Spec.EphemeralContainers) != len(pod.Spec.EphemeralContainers) {
		stored.Spec.EphemeralContainers = pod.Spec.EphemeralContainers
		_, err = pods.UpdateEphemeralContainers(p.t.Context(), pod.Name, stored, metav1.UpdateOptions{})
		testbed.Check(p.t, err)
	}
}

func (p *player) writeEvent(event *corev1.Event) {
	event.UID, event.ResourceVersion = "", ""
	if about := &event.InvolvedObject; about.Kind == "Pod" {
		event.Namespace, about.Namespace = p.namespace, p.namespace
		if uid, ok := p.uids[about.UID]; ok {
			about.UID = uid
		}
	}
	// An update creates an Event that does not exist.
	_, err := cluster.Client.CoreV1().Events(event.Namespace).Update(p.t.Context(), event, metav1.UpdateOptions{})
	testbed.Check(p.t, err)
}
