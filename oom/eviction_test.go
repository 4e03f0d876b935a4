package oom_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

func TestEverySourceOfAnEvictionGivesTheSameRecord(t *testing.T) {
	pod := newPod("a")
	event := oomcase.Event(pod, noon)
	for name, source := range map[string]any{
		"pod":        oomcase.Evicted(pod, noon),
		"core Event": event,
		"events.k8s.io": &eventsv1.Event{
			ObjectMeta: event.ObjectMeta, Regarding: event.InvolvedObject, Reason: event.Reason,
			DeprecatedSource: event.Source, DeprecatedFirstTimestamp: event.FirstTimestamp,
		},
		"events.k8s.io with only its own fields": &eventsv1.Event{
			Regarding: event.InvolvedObject, Reason: event.Reason, Note: event.Message,
			ReportingInstance: "node-a", EventTime: metav1.NewMicroTime(noon),
		},
	} {
		t.Run(name, func(t *testing.T) {
			observer := newObserver(t, oom.Options{})
			observer.OnAdd(pod, true)
			observer.OnAdd(source, false)
			equal(t, only(t, drain(observer)), oom.Record{
				ID: "uid-a/app/evicted", Kind: oom.Evicted, Time: noon, Namespace: "shop", Pod: "a", Container: "app",
				Node: "node-a", PodUID: "uid-a", OwnerKind: "ReplicaSet", OwnerName: "web", UsageBytes: 300 * mebibyte,
				Role: oom.Regular, LimitReached: oom.NodeLimit,
			})
		})
	}
}

func TestAnEventNamesThePodsLatestOwner(t *testing.T) {
	clock := clocktest.NewFake(noon)
	observer, orphan, adopted := newObserver(t, oom.Options{Clock: clock}), newPod("a"), newPod("a")
	orphan.OwnerReferences[0].Controller = nil
	feed(observer, orphan, adopted)
	clock.Step(time.Hour)
	observer.OnDelete(adopted)
	feed(observer, oomcase.Event(adopted, noon))
	equal(t, only(t, drain(observer)).OwnerName, "web")
}

func TestAnEventNamesTheNodeOfAPodThatWasNeverSeen(t *testing.T) {
	equal(t, only(t, observe(t, oomcase.Event(newPod("a"), noon))).Node, "node-a")
}

func TestAnUpdateCanGiveAnEventANewSubject(t *testing.T) {
	aboutDisk := oomcase.Event(newPod("a"), noon)
	aboutDisk.Annotations["starved_resource"] = "ephemeral-storage"
	equal(t, podsOf(observe(t, aboutDisk, oomcase.Event(newPod("a"), noon), oomcase.Event(newPod("b"), noon))), []string{"a", "b"})
}

func TestAnEvictionWithNoTimeTakesTheClocks(t *testing.T) {
	observer := newObserver(t, oom.Options{Clock: clocktest.NewFake(noon)})
	pod := oomcase.Evicted(newPod("a"), time.Time{})
	pod.Status.Conditions = nil
	feed(observer, pod)
	equal(t, only(t, drain(observer)).Time, noon)
}

func TestOtherEventsGiveNothing(t *testing.T) {
	says := func(message string) func(*corev1.Event) {
		return func(e *corev1.Event) { e.Annotations, e.Message = nil, message }
	}
	for name, change := range map[string]func(*corev1.Event){
		"another reason":           func(e *corev1.Event) { e.Reason = "Killing" },
		"about a node":             func(e *corev1.Event) { e.InvolvedObject.Kind = "Node" },
		"the annotation disagrees": func(e *corev1.Event) { e.Annotations["starved_resource"] = "pids" },
		"PIDs":                     says("The node was low on resource: pids. "),
		"a longer word":            says("The node was low on resource: memory-swap. "),
		"refused admission":        says("Pod was rejected: " + oomcase.LowOnMemory),
	} {
		event := oomcase.Event(newPod("a"), noon)
		change(event)
		if records := observe(t, event); len(records) > 0 {
			t.Errorf("%s gave %+v", name, records)
		}
	}
}

func sentence(subject, name, usage string) string {
	return fmt.Sprintf("%s %s was using %s, request is 1Mi, has larger consumption of memory. ", subject, name, usage)
}

// blamed returns NAME=USAGE for each record of an Event.
func blamed(tb testing.TB, message string, annotations map[string]string) []string {
	tb.Helper()
	event := oomcase.Event(newPod("a"), noon)
	event.Message, event.Annotations = message, annotations
	var got []string
	for _, record := range observe(tb, event) {
		got = append(got, fmt.Sprintf("%s=%d", record.Container, record.UsageBytes))
	}
	return got
}

func TestOffendersAreReadFromTheMessage(t *testing.T) {
	a, b, pod := sentence("Container", "a", "1Ki"), sentence("Container", "b", "2Ki"), sentence("Pod", "p.x", "3Ki")
	for text, want := range map[string]string{
		"":                                     "=0",
		a + b:                                  "a=1024 b=2048",
		a + a:                                  "a=1024",
		pod:                                    "=3072",
		pod + a:                                "a=1024",
		"Container a was using 12":             "a=0",
		"Container a was using. " + b:          "b=2048",
		sentence("Container", "Pod", "1"):      "Pod=1",
		sentence("Container", "a", "1 Ki") + b: "a=0 b=2048",
	} {
		equal(t, blamed(t, oomcase.LowOnMemory+text, nil), strings.Fields(want))
		equal(t, blamed(t, "(combined from similar events): "+oomcase.LowOnMemory+text, nil), strings.Fields(want))
	}
}

func TestOffendersAreReadFromTheAnnotationsIfThereAreAny(t *testing.T) {
	message := sentence("Pod", "p", "9") + sentence("Container", "other", "8")
	for _, c := range []struct{ containers, usages, podUsage, want string }{
		{"a,b", "1,2", "7", "a=1 b=2"},
		{"a, b,", "1, 2,", "", "a=1 b=2"},
		{"a,b", "1", "", "a=1 b=0"},
		{"a", "1,2", "", "a=1"},
		{"a,,b,a", "1,2,3,4", "", "a=1 b=3"},
		{"", "", "7", "=7"},
		{"", "", "", "=9"},
	} {
		equal(t, blamed(t, message, map[string]string{
			"starved_resource": "memory", "offending_containers": c.containers,
			"offending_containers_usage": c.usages, "offending_pod_usage": c.podUsage,
		}), strings.Fields(c.want))
	}
}

func TestAMalformedQuantityCostsOnlyThatNumber(t *testing.T) {
	for quantity, want := range map[string]int64{
		"1.5Gi": 3 << 29, "1Ei": 1 << 60, "1.5e9": 1.5e9, "1e+18": 1e18, "500M": 5e8,
		"": 0, "lots": 0, "-1Mi": 0, "9Ei": 0, "1e19": 0, "1e-999999999": 0, "0e999999999": 0, "e-999999999": 0, strings.Repeat("9", 1e6): 0,
	} {
		message := oomcase.LowOnMemory + sentence("Container", "a", quantity) + sentence("Container", "b", "2")
		equal(t, blamed(t, message, nil), []string{fmt.Sprint("a=", want), "b=2"})
	}
}

func TestAPodIsEvictedOnceWhicheverSourceComesFirst(t *testing.T) {
	pod := newPod("a")
	evicted, event := oomcase.Evicted(pod, noon), oomcase.Event(pod, noon)
	for _, story := range []string{
		"add event status delete", "add status event delete", "event add status", "event event",
		"add status delete 59m event", "add event week status", "event add week status",
		"add status week event", "add status week delete 59m event", "event week resync",
		"event 59m event 59m event 59m event", "add delete week event",
	} {
		t.Run(story, func(t *testing.T) {
			clock := clocktest.NewFake(noon)
			observer, current := newObserver(t, oom.Options{Clock: clock}), pod
			actions := map[string]func(){
				"add":    func() { observer.OnAdd(pod, false) },
				"status": func() { observer.OnUpdate(pod, evicted); current = evicted },
				"delete": func() { observer.OnDelete(current) },
				"event":  func() { observer.OnAdd(event, false) },
				"resync": func() { observer.OnUpdate(event, event) },
				"59m":    func() { clock.Step(59 * time.Minute) },
				"week":   func() { clock.Step(7 * 24 * time.Hour) },
			}
			for action := range strings.FieldsSeq(story) {
				actions[action]()
			}
			only(t, drain(observer))
		})
	}
}

func FuzzEvictionMessage(f *testing.F) {
	f.Add(sentence("Pod", "p", "1Gi")+sentence("Container", "a", "300Mi"), "a,b", "1Ki,2e3")
	f.Add(" was using  was using ,Container  was using 1e-999999999,", ",,", "9Ei")
	f.Add(sentence("Container", hostile, hostile), hostile, hostile)
	f.Fuzz(checkEvictionText)
}

func TestRandomEvictionMessagesKeepTheParsersPromises(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 8))
	pieces := []string{" Container ", " Pod ", " was using ", " was using ", "a", "b", ",", " ", ".", "-", "1", "999", "e", "Ki", "Ei", hostile}
	text := func() string {
		var text strings.Builder
		for range random.IntN(30) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		return text.String()
	}
	for range 2000 {
		checkEvictionText(t, text(), text(), text())
	}
}

// checkEvictionText holds for any text: the eviction is reported, no record
// repeats or invents a name, and junk does not hide a sound sentence after it.
func checkEvictionText(t *testing.T, message, containers, usages string) {
	t.Helper()
	for _, annotations := range []map[string]string{nil, {"offending_containers": containers, "offending_containers_usage": usages}} {
		event := oomcase.Event(newPod("a"), noon)
		event.Message, event.Annotations = oomcase.LowOnMemory+message, annotations
		records, ids := observe(t, event), map[string]bool{}
		if len(records) == 0 {
			t.Fatalf("no record for %q, %q", message, annotations)
		}
		for _, r := range records {
			named := strings.Contains(message, r.Container) || strings.Contains(containers, r.Container)
			if ids[r.ID] || !named || r.UsageBytes < 0 || r.Container == "" && len(records) > 1 {
				t.Fatalf("%q, %q gave %+v", message, annotations, records)
			}
			ids[r.ID] = true
		}
	}
	got := blamed(t, oomcase.LowOnMemory+message+". "+sentence("Container", "sound", "5"), nil)
	if got[len(got)-1] != "sound=5" && !strings.Contains(message, "sound") {
		t.Fatalf("%q hid the sentence after it: %q", message, got)
	}
}

func TestAnEvictedPodCanHaveTheMessageOnlyInItsCondition(t *testing.T) {
	for _, c := range []struct {
		reason, message string
		status          corev1.ConditionStatus
		want            int
	}{
		{"TerminationByKubelet", oomcase.LowOnMemory + sentence("Container", "app", "300Mi"), "True", 1},
		{"TerminationByKubelet", oomcase.LowOnMemory, "False", 0},
		{"TerminationByKubelet", "The node was low on resource: ephemeral-storage. ", "True", 0},
		{"TerminationByKubelet", "Pod was terminated in response to imminent node shutdown.", "True", 0},
		{"EvictionByEvictionAPI", oomcase.LowOnMemory, "True", 0},
	} {
		for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed} {
			pod := newPod("a")
			pod.Status.Phase = phase
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady}, {
				Type: corev1.DisruptionTarget, Status: c.status, Reason: c.reason, Message: c.message, LastTransitionTime: metav1.NewTime(noon),
			}}
			equal(t, observe(t, newPod("a"), pod, pod), observe(t, oomcase.Evicted(newPod("a"), noon))[:c.want])
		}
	}
}

func TestAnEventCanListSeveralResources(t *testing.T) {
	for starved, want := range map[string]string{
		"memory,memory": "a=1 b=2", "pids, memory": "b=2", "pids,memory,inodes": "a=1 b=2", "pids,inodes": "",
	} {
		equal(t, blamed(t, "", map[string]string{
			"starved_resource": starved, "offending_containers": "a,b", "offending_containers_usage": "1,2",
		}), strings.Fields(want))
	}
}

func TestASandboxIsReportedOnceForItsPod(t *testing.T) {
	observer, pod := newObserver(t, oom.Options{}), newPod("a")
	feed(observer, pod)
	first, crun, other := oomcase.SandboxEvent(pod, noon), oomcase.SandboxEvent(pod, noon), oomcase.SandboxEvent(newPod("b"), noon)
	crun.Message, other.Message = crunMessage, "Failed to create pod sandbox: no IP addresses available"
	for _, event := range []*corev1.Event{first, crun, other} {
		feed(observer, event, event)
	}
	equal(t, only(t, drain(observer)), oom.Record{
		ID: "uid-a//sandbox", Kind: oom.Killed, Time: noon, Namespace: "shop", Pod: "a", Role: oom.Sandbox,
		Node: "node-a", PodUID: "uid-a", OwnerKind: "ReplicaSet", OwnerName: "web",
	})
	feed(observer, oomcase.Event(pod, noon))
	equal(t, kindsOf(drain(observer)), "Evicted")
	only(t, observe(t, &eventsv1.Event{Regarding: crun.InvolvedObject, Reason: crun.Reason, Note: crun.Message}))
}
