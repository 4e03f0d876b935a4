package oom

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The field selectors for Event informers that feed an [Observer]. A selector cannot
// say "or", so each needs an informer of its own. They are valid for core Events and
// for those of events.k8s.io.
const (
	// EventSelector selects the Events of evictions.
	EventSelector = "reason=" + evictedReason
	// SandboxEventSelector selects the Events that tell of a sandbox killed at its start.
	SandboxEventSelector = "reason=" + sandboxReason
)

const sandboxReason = "FailedCreatePodSandBox"

// A notice is what an Event says of a memory eviction or of a killed sandbox.
type notice struct {
	subject
	namespace, pod, node string
	uid                  types.UID
	time                 time.Time // zero if the Event does not say
	message              string
	annotations          map[string]string
}

// A subject is what a notice is about. Each is reported once.
type subject struct {
	key    podKey
	reason string // evictedReason or sandboxReason
}

// noticeIn reads either kind of Event. It reports false for one that is not about
// memory, and returns an error for an object that is no Event.
func noticeIn(obj any) (notice, bool, error) {
	switch event := obj.(type) {
	case *corev1.Event:
		n, ok := noticeInEvent(event)
		return n, ok, nil
	case *eventsv1.Event:
		n, ok := noticeInV1Event(event)
		return n, ok, nil
	}
	return notice{}, false, fmt.Errorf("got a %T", obj)
}

func noticeInEvent(event *corev1.Event) (notice, bool) {
	if event == nil || event.InvolvedObject.Kind != "Pod" {
		return notice{}, false
	}
	evicted := event.Reason == evictedReason && blamesMemory(event.Message, event.Annotations)
	if sandboxKilled := event.Reason == sandboxReason && blamesLowLimit(event.Message); !evicted && !sandboxKilled {
		return notice{}, false
	}
	pod := &event.InvolvedObject
	namespace := cmp.Or(pod.Namespace, event.Namespace)
	return notice{
		subject:     subject{keyOf(namespace, pod.Name, pod.UID), event.Reason},
		namespace:   namespace,
		pod:         pod.Name,
		node:        cmp.Or(event.Source.Host, event.ReportingInstance),
		uid:         pod.UID,
		time:        firstKnown(event.FirstTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time),
		message:     event.Message,
		annotations: event.Annotations,
	}, true
}

// noticeInV1Event reads the same stored object under its other field names.
func noticeInV1Event(event *eventsv1.Event) (notice, bool) {
	if event == nil || event.Reason != evictedReason && event.Reason != sandboxReason {
		return notice{}, false
	}
	return noticeInEvent(&corev1.Event{
		ObjectMeta:        event.ObjectMeta,
		InvolvedObject:    event.Regarding,
		Reason:            event.Reason,
		Message:           event.Note,
		Source:            event.DeprecatedSource,
		ReportingInstance: event.ReportingInstance,
		FirstTimestamp:    event.DeprecatedFirstTimestamp,
		EventTime:         event.EventTime,
	})
}
