package oom_test

import (
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

type object interface {
	runtime.Object
	metav1.Object
}

func objectOf(step oomcase.Step) (obj object, resource string) {
	if step.Pod != nil {
		return step.Pod, "pods"
	}
	return step.Event, "events"
}

// throughHandlers gives a case to the handler methods: as it is, and with resyncs and tombstones.
func throughHandlers(t *testing.T, c oomcase.Case) (records, withResyncs []oom.Record) {
	t.Helper()
	plain, resynced := newObserver(t, oom.Options{}), newObserver(t, oom.Options{})
	last := map[string]object{}
	for _, step := range c.Steps {
		obj, resource := objectOf(step)
		key := resource + "/" + cache.MetaObjectToName(obj).String()
		switch old, known := last[key]; {
		case step.Op == "delete":
			plain.OnDelete(obj)
			resynced.OnDelete(cache.DeletedFinalStateUnknown{Key: key, Obj: obj})
			delete(last, key)
			continue
		case known:
			plain.OnUpdate(old, obj)
			resynced.OnUpdate(old, obj)
		default:
			plain.OnAdd(obj, step.Listed())
			resynced.OnAdd(obj, step.Listed())
		}
		resynced.OnUpdate(obj, obj)
		last[key] = obj
	}
	return drain(plain), drain(resynced)
}

func TestEveryCaseThroughTheHandlerMethods(t *testing.T) {
	oomcase.Each(t, "testdata/cases", func(t *testing.T, c oomcase.Case) {
		t.Helper()
		records, withResyncs := throughHandlers(t, c)
		c.Check(t, records)
		equal(t, withResyncs, records)
	})
}

func TestEveryCaseThroughRun(t *testing.T)     { testEveryCase(t, start) }
func TestEveryCaseThroughRunFrom(t *testing.T) { testEveryCase(t, startOnInformers) }

func TestEveryCaseThroughRunWithASilentKernelLog(t *testing.T) {
	testEveryCase(t, func(t *testing.T, client *fake.Clientset, opts oom.Options, scope oom.Scope) *oom.Observer {
		t.Helper()
		opts.Kernel = oomcase.NewKernelLog(boot)
		return start(t, client, opts, scope)
	})
}

func testEveryCase(t *testing.T, start func(*testing.T, *fake.Clientset, oom.Options, oom.Scope) *oom.Observer) {
	t.Helper()
	oomcase.Each(t, "testdata/cases", func(t *testing.T, c oomcase.Case) {
		t.Helper()
		synctest.Test(t, func(t *testing.T) {
			client := fake.NewSimpleClientset()
			for _, step := range c.Steps {
				if step.Listed() {
					applyStep(t, client, step)
				}
			}
			observer := start(t, client, oom.Options{}, oom.Scope{})
			for _, step := range c.Steps {
				if !step.Listed() {
					applyStep(t, client, step)
				}
			}
			c.Check(t, drain(observer))
		})
	})
}

func applyStep(t *testing.T, client *fake.Clientset, step oomcase.Step) {
	t.Helper()
	obj, name := objectOf(step)
	resource := corev1.SchemeGroupVersion.WithResource(name)
	err := client.Tracker().Update(resource, obj, obj.GetNamespace())
	if apierrors.IsNotFound(err) {
		err = client.Tracker().Add(obj)
	}
	testkit.Check(t, err)
	if step.Op == "delete" {
		testkit.Check(t, client.Tracker().Delete(resource, obj.GetNamespace(), obj.GetName()))
	}
	synctest.Wait()
}
