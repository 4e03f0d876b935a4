package oom_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	utilstesting "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/oom"
)

func TestAKillGivesAFullRecordInUTC(t *testing.T) {
	pod := newPod("a")
	got := only(t, observe(t, pod, oomcase.Restarted(pod, noon.In(time.FixedZone("east", 3600)))))
	want := oom.Record{
		ID: "uid-a/app/" + app(pod).ContainerID, Kind: oom.Killed, Time: noon,
		Namespace: "shop", Pod: "a", Container: "app", Node: "node-a", PodUID: "uid-a", OwnerKind: "ReplicaSet", OwnerName: "web",
		Role: oom.Regular, Exited: true, ExitCode: 137, RequestBytes: 64 * mebibyte, LimitBytes: 128 * mebibyte,
	}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestOnlyTheReasonAndMessageMakeAKill(t *testing.T) {
	for _, c := range []struct {
		reason, message string
		kills           int
	}{
		{"OOMKilled", "", 1},
		{"StartError", runcMessage, 1},
		{"StartError", crunMessage, 1},
		{"ContainerCannotRun", runcMessage, 1},
		{"StartError", "no such file", 0},
		{"Error", runcMessage, 0},
		{"", "", 0},
	} {
		pod := oomcase.Killed(newPod("a"), noon)
		app(pod).State.Terminated.Reason, app(pod).State.Terminated.Message = c.reason, c.message
		if got := len(observe(t, pod)); got != c.kills {
			t.Errorf("%+v gave %d records", c, got)
		}
	}
}

func TestAKillWithNoFinishTimeTakesTheClocks(t *testing.T) {
	for _, c := range []clock.Clock{clocktest.NewFake(noon), utilstesting.NewFakeClock(noon)} {
		for _, unknown := range []time.Time{{}, time.Unix(0, 0)} {
			observer := newObserver(t, oom.Options{Clock: c})
			feed(observer, oomcase.Killed(newPod("a"), unknown))
			equal(t, only(t, drain(observer)).Time, noon)
		}
	}
}

func TestAKillWithNoContainerIDIsKnownByItsTimes(t *testing.T) {
	anonymous := func(at time.Time) *corev1.Pod {
		pod := oomcase.Killed(newPod("a"), at)
		app(pod).State.Terminated.ContainerID = ""
		return pod
	}
	first, second := anonymous(noon), anonymous(noon.Add(time.Second))
	records := observe(t, first, second, first, oomcase.Killed(newPod("a"), noon))
	if len(records) != 2 || records[0].ID == records[1].ID {
		t.Errorf("got %+v, want two records with different IDs", records)
	}
}

func TestContainersKilledInTheSameSecondWithNoIDsAreToldApart(t *testing.T) {
	pod := oomcase.Killed(newPod("a"), noon)
	app(pod).State.Terminated.ContainerID = ""
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "setup", State: app(pod).State}}
	equal(t, len(observe(t, pod)), 2)
}

func TestTheSameNameWithANewUIDIsANewPod(t *testing.T) {
	old, replacement := newPod("a"), oomcase.Restarted(newPod("a"), noon)
	replacement.UID = "another"
	replacement.Spec.Containers[0].Resources = *oomcase.Memory("1Mi", "2Mi")
	equal(t, only(t, observe(t, old, replacement)).LimitBytes, 2*mebibyte)
	equal(t, len(observe(t, oomcase.Restarted(old, noon), replacement)), 2)
}

func TestPodsWithNoUIDAreKnownByName(t *testing.T) {
	observer := newObserver(t, oom.Options{})
	for _, namespace := range []string{"east", "west", "east"} {
		pod := oomcase.Killed(oomcase.Pod(namespace, "a"), noon)
		pod.UID = ""
		feed(observer, pod)
	}
	if records := drain(observer); len(records) != 2 || records[0].ID == records[1].ID {
		t.Errorf("got %+v, want two records with different IDs", records)
	}
}

func TestAnUpdateFromAnotherPodWithNoUIDIntroducesANewOne(t *testing.T) {
	for _, old := range []*corev1.Pod{oomcase.Pod("east", "a"), oomcase.Pod("shop", "b")} {
		observer, pod := newObserver(t, oom.Options{}), newPod("a")
		old.UID, pod.UID = "", ""
		feed(observer, old, pod)
		feed(observer, oomcase.Event(pod, noon))
		equal(t, only(t, drain(observer)).OwnerName, "web")
	}
}

func TestATombstoneCanRevealAKill(t *testing.T) {
	observer := newObserver(t, oom.Options{})
	observer.OnDelete(cache.DeletedFinalStateUnknown{Key: "shop/a", Obj: oomcase.Killed(newPod("a"), noon)})
	equal(t, podsOf(drain(observer)), []string{"a"})
}

func TestAPodThatLeavesTheSelectionForAnHourRepeatsNothing(t *testing.T) {
	clk := clocktest.NewFake(noon)
	observer, pod := newObserver(t, oom.Options{Clock: clk}), oomcase.Killed(newPod("a"), noon)
	observer.OnAdd(pod, false)
	observer.OnDelete(pod)
	clk.Step(time.Hour)
	observer.OnAdd(pod, false)
	only(t, drain(observer))
}

func TestTheLimitIsThatOfTheInstanceThatDied(t *testing.T) {
	type change func(*corev1.Pod)
	spec := func(limit string) change {
		return func(p *corev1.Pod) { p.Spec.Containers[0].Resources = *oomcase.Memory("0", limit) }
	}
	status := func(limit string) change {
		return func(p *corev1.Pod) { app(p).Resources = oomcase.Memory("0", limit) }
	}
	restarts := func(resource corev1.ResourceName) change {
		return func(p *corev1.Pod) {
			p.Spec.Containers[0].ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: resource, RestartPolicy: corev1.RestartContainer}}
		}
	}
	podSpec := func(p *corev1.Pod) { p.Spec.Resources = oomcase.Memory("1", "7") }
	podStatus := func(p *corev1.Pod) { p.Status.Resources = oomcase.Memory("1", "8") }
	waiting := func(p *corev1.Pod) { app(p).State = corev1.ContainerState{} }
	otherID := func(p *corev1.Pod) { app(p).ContainerID = "another" }

	for name, c := range map[string]struct {
		kill          func(*corev1.Pod, time.Time) *corev1.Pod
		before, after []change
		want          int64
	}{
		"resized in place with the kill":   {oomcase.Killed, []change{status("1")}, []change{status("2")}, 2},
		"only CPU is resized by restart":   {oomcase.Killed, []change{status("1")}, []change{status("2"), restarts("cpu")}, 2},
		"memory is resized by restart":     {oomcase.Killed, []change{status("1")}, []change{status("2"), restarts("memory")}, 1},
		"no resources in the status":       {oomcase.Killed, []change{spec("1")}, []change{spec("2")}, 1},
		"the kill is in lastState":         {oomcase.Restarted, []change{spec("3"), status("1")}, []change{status("2")}, 1},
		"it was not running before":        {oomcase.Restarted, []change{status("1"), waiting}, []change{status("2")}, 2},
		"another instance was running":     {oomcase.Restarted, []change{status("1"), otherID}, []change{spec("2")}, 2},
		"the status has no limit":          {oomcase.Killed, nil, []change{spec("2"), status("0")}, 0},
		"its own limit is under the pod's": {oomcase.Killed, nil, []change{status("2"), podSpec}, 2},
		"only the pod has a limit":         {oomcase.Restarted, []change{spec("0"), podSpec}, nil, 7},
		"the pod's resize is pending":      {oomcase.Killed, nil, []change{status("0"), podSpec, podStatus}, 8},
		"the pod asks for no limit":        {oomcase.Killed, nil, []change{status("0"), podStatus}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			before, after := newPod("a"), c.kill(newPod("a"), noon)
			for _, change := range c.before {
				change(before)
			}
			for _, change := range c.after {
				change(after)
			}
			equal(t, only(t, observe(t, before, after)).LimitBytes, c.want)
		})
	}
}

// The model is a set of every kill ever shown. Statuses skip, repeat and step back.
func TestRandomStatusesGiveEachKillShownOnce(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		observer := newObserver(t, oom.Options{})
		var want, got []string
		shown := map[string]bool{}
		end := func(pod *corev1.Pod, container string, step int) *corev1.ContainerStateTerminated {
			instance := step/3 + random.IntN(5)
			end := &corev1.ContainerStateTerminated{Reason: "Error", ContainerID: strconv.Itoa(instance), FinishedAt: metav1.NewTime(noon)}
			if random.IntN(3) == 0 {
				return nil
			}
			if id := string(pod.UID) + "/" + container + "/" + end.ContainerID; instance%4 > 0 {
				end.Reason = "OOMKilled"
				if !shown[id] {
					shown[id], want = true, append(want, id)
				}
			}
			return end
		}
		old := newPod("a")
		observer.OnAdd(old, true)
		for step := range 600 {
			pod := newPod(strconv.Itoa(step / 400))
			s := &pod.Status
			for i, list := range []*[]corev1.ContainerStatus{&s.InitContainerStatuses, &s.ContainerStatuses, &s.EphemeralContainerStatuses} {
				status := corev1.ContainerStatus{Name: strconv.Itoa(i), RestartCount: random.Int32N(3)}
				status.LastTerminationState.Terminated, status.State.Terminated = end(pod, status.Name, step), end(pod, status.Name, step)
				*list = []corev1.ContainerStatus{status}
			}
			observer.OnUpdate(old, pod)
			old = pod
		}
		for _, record := range drain(observer) {
			got = append(got, record.ID)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

const (
	runcMessage = "runc create failed: container init was OOM-killed (memory limit too low?)"
	crunMessage = "container create failed: OOM: the memory limit could be too low"
)

// failingCreation returns a copy of pod whose first container CRI-O cannot create.
func failingCreation(pod *corev1.Pod, message string) *corev1.Pod {
	pod = pod.DeepCopy()
	app(pod).ContainerID = ""
	app(pod).State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerError", Message: message}}
	return pod
}

func TestAKillInCreationIsReportedOnceHoweverOftenTheKubeletTries(t *testing.T) {
	pod := newPod("a")
	for _, message := range []string{runcMessage, crunMessage} {
		failing, again := failingCreation(pod, message), failingCreation(oomcase.Restarted(pod, noon), message)
		app(again).LastTerminationState.Terminated.Reason = "Error"
		records := observe(t, failing, starting(pod), failing, pod, again)
		equal(t, idsOf(records), []string{"uid-a/app/create-0", "uid-a/app/create-1"})
		equal(t, kindsOf(records), "OOMKilled OOMKilled")
		equal(t, [2]bool{records[0].Exited, records[0].LimitBytes > 0}, [2]bool{false, true})
	}
	equal(t, observe(t, failingCreation(pod, "no such file")), nil)

	// containerd repeats the message of a StartError in a waiting state.
	repeated := failingCreation(pod, runcMessage)
	app(repeated).State.Waiting.Reason = "RunContainerError"
	equal(t, observe(t, repeated), nil)
}

func TestAContainerThatChoseItsExitCodeOutlivedTheKill(t *testing.T) {
	for code, want := range map[int32]oom.Kind{
		0: oom.ProcessKilled, 1: oom.ProcessKilled, 143: oom.ProcessKilled, 137: oom.Killed, 128: oom.Killed, -1: oom.Killed,
	} {
		record := only(t, observe(t, ended(newPod("a"), "OOMKilled", code)))
		if record.Kind != want || !record.Exited || record.ExitCode != code {
			t.Errorf("exit code %d gave %+v", code, record)
		}
	}
}

func TestARecordHasTheContainersRole(t *testing.T) {
	pod := oomcase.Killed(newPod("a"), noon)
	status := func(name string) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: name, State: app(pod).State}
	}
	pod.Spec.InitContainers = []corev1.Container{{Name: "setup"}, {Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{Name: "debug"}}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{status("setup"), status("proxy")}
	pod.Status.EphemeralContainerStatuses = []corev1.ContainerStatus{status("debug")}
	got := map[string]oom.Role{}
	for _, record := range observe(t, newPod("a"), pod) {
		got[record.Container] = record.Role
	}
	equal(t, got, map[string]oom.Role{"app": oom.Regular, "setup": oom.Init, "proxy": oom.Sidecar, "debug": oom.Ephemeral})
}

func TestEphemeralContainersThatAreAddedLaterHaveTheirRole(t *testing.T) {
	pod := oomcase.Killed(newPod("a"), noon)
	pod.Spec.InitContainers = []corev1.Container{{Name: "setup"}}
	for _, added := range [][]corev1.EphemeralContainer{{{Name: "debug"}}, {{Name: "debug"}, {Name: "trace"}}} {
		debugged := pod.DeepCopy()
		debugged.Spec.EphemeralContainers = added
		debugged.Status.EphemeralContainerStatuses = []corev1.ContainerStatus{{Name: "debug", State: app(pod).State}}
		equal(t, observe(t, pod, debugged)[1].Role, oom.Ephemeral)
	}
}

// mirrorOf returns the API's copy of a static pod.
func mirrorOf(static *corev1.Pod, uid types.UID) *corev1.Pod {
	mirror := static.DeepCopy()
	mirror.UID, mirror.Annotations = uid, map[string]string{corev1.MirrorPodAnnotationKey: string(static.UID)}
	return mirror
}

func TestANewMirrorPodRepeatsNothing(t *testing.T) {
	static := oomcase.Restarted(newPod("a"), noon)
	first, second, third := mirrorOf(static, "first"), mirrorOf(static, "second"), mirrorOf(static, "third")
	observer := newObserver(t, oom.Options{})
	feed(observer, first)
	observer.OnDelete(first)
	feed(observer, second, third)
	record := only(t, drain(observer))
	equal(t, record.ID, only(t, observe(t, second)).ID)
	equal(t, record.PodUID, "first")

	feed(observer, oomcase.Event(static, noon))
	observer.OnUpdate(third, oomcase.Evicted(third, noon))
	record = only(t, drain(observer))
	equal(t, [2]string{string(record.PodUID), record.OwnerName}, [2]string{"third", "web"})
}
