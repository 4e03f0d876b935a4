package oom

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/types"
)

// EventSelector is the field selector for an Event informer that feeds an
// [Observer]. It is valid for core Events and for those of events.k8s.io.
const EventSelector = "reason=" + evictedReason

const evictedReason = "Evicted"

// An eviction is what an Event or a pod's status says of a memory eviction.
type eviction struct {
	namespace, pod, node string
	uid                  types.UID
	time                 time.Time // zero if it does not say
	message              string
	annotations          map[string]string
}

func (e *eviction) key() podKey { return keyOf(e.namespace, e.pod, e.uid) }

func isEvicted(pod *corev1.Pod) bool {
	return pod.Status.Reason == evictedReason && blamesMemory(pod.Status.Message, nil)
}

// blamesMemory tells a memory eviction from one for disk or PIDs, and from a
// refusal to admit the pod. Events that client-go combines lose their annotations.
func blamesMemory(message string, annotations map[string]string) bool {
	if starved := annotations["starved_resource"]; starved != "" {
		return starved == string(corev1.ResourceMemory)
	}
	message = strings.TrimPrefix(message, "(combined from similar events): ")
	return strings.HasPrefix(message, "The node was low on resource: memory.")
}

// evictionInStatus reads a pod that isEvicted.
func evictionInStatus(pod *corev1.Pod) eviction {
	e := eviction{namespace: pod.Namespace, pod: pod.Name, node: pod.Spec.NodeName, uid: pod.UID, message: pod.Status.Message}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.DisruptionTarget {
			e.time = condition.LastTransitionTime.Time
		}
	}
	return e
}

func evictionInEvent(event *corev1.Event) (eviction, bool) {
	if event == nil || event.Reason != evictedReason || event.InvolvedObject.Kind != "Pod" ||
		!blamesMemory(event.Message, event.Annotations) {
		return eviction{}, false
	}
	return eviction{
		namespace:   cmp.Or(event.InvolvedObject.Namespace, event.Namespace),
		pod:         event.InvolvedObject.Name,
		node:        cmp.Or(event.Source.Host, event.ReportingInstance),
		uid:         event.InvolvedObject.UID,
		time:        firstKnown(event.FirstTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time),
		message:     event.Message,
		annotations: event.Annotations,
	}, true
}

// evictionInV1Event reads the same stored object under its other field names.
func evictionInV1Event(event *eventsv1.Event) (eviction, bool) {
	if event == nil || event.Reason != evictedReason {
		return eviction{}, false
	}
	return evictionInEvent(&corev1.Event{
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

// appendRecords adds one for each offender.
func (e *eviction) appendRecords(records []Record, owner owner, now time.Time) []Record {
	for _, offender := range offenders(e.message, e.annotations) {
		records = append(records, Record{
			ID:         e.key().recordID(offender.container, "evicted"),
			Kind:       Evicted,
			Time:       firstKnown(e.time, now),
			Namespace:  e.namespace,
			Pod:        e.pod,
			Container:  offender.container,
			Node:       e.node,
			PodUID:     e.uid,
			OwnerKind:  owner.kind,
			OwnerName:  owner.name,
			UsageBytes: offender.usage,
		})
	}
	return records
}
