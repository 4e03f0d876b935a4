package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/oom"
	"github.com/nodekit/nodekit/workqueuectl"
)

// eventRetry has a low cap, so that a failing Event gets several more tries while
// the agent stops.
func eventRetry() backoff.Policy { return backoff.Policy{Max: 5 * time.Second} }

// eventWriter returns the controller's handler. Its keys are the records themselves.
func eventWriter(client corev1client.EventsGetter) func(context.Context, oom.Record) (workqueuectl.Result, error) {
	return func(ctx context.Context, record oom.Record) (workqueuectl.Result, error) {
		event := eventFor(record)
		_, err := client.Events(record.Namespace).Create(ctx, event, metav1.CreateOptions{})
		switch {
		case err == nil:
			klog.FromContext(ctx).Info("Event written", "pod", klog.KRef(record.Namespace, record.Pod), "message", event.Message)
		case apierrors.IsAlreadyExists(err):
			err = nil
		case apierrors.IsInvalid(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			err = backoff.Permanent(err)
		}
		return workqueuectl.Result{}, err
	}
}

// eventFor names the Event after the record's ID, so that neither a retry nor a
// restart can write it twice.
func eventFor(record oom.Record) *corev1.Event {
	id, when := sha256.Sum256([]byte(record.ID)), metav1.NewTime(record.Time)
	event := &corev1.Event{
		Namespace: record.Namespace, Name: fmt.Sprintf("oom-%x", id[:12]),
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: record.Namespace, Name: record.Pod, UID: record.PodUID},
		Source:         corev1.EventSource{Component: "nodeagent", Host: record.Node},
		Type:           corev1.EventTypeWarning,
		FirstTimestamp: when, LastTimestamp: when, Count: 1,
	}
	event.Reason, event.Message = describe(record)
	return event
}

func describe(record oom.Record) (reason, message string) {
	limit := "no memory limit"
	if record.LimitBytes > 0 {
		limit = fmt.Sprint("a memory limit of ", quantity(record.LimitBytes))
	}
	container := cmp.Or(record.Container, "(not named)")
	switch {
	case record.Kind == oom.Evicted && record.Container == "":
		return "EvictedForMemory", "The node was low on memory"
	case record.Kind == oom.Evicted:
		return "EvictedForMemory", fmt.Sprintf("Container %s was using %s", container, quantity(record.UsageBytes))
	case record.Role == oom.Sandbox:
		return "OOMKilled", "The pod's sandbox was killed"
	case record.Kind == oom.Killed:
		return "OOMKilled", fmt.Sprintf("Container %s was killed with %s", container, limit)
	case record.Process == "":
		return "ProcessOOMKilled", fmt.Sprintf("A process was killed while container %s ran with %s", container, limit)
	}
	return "ProcessOOMKilled", fmt.Sprintf("Process %q was killed in container %s, which has %s", record.Process, container, limit)
}

func quantity(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }
