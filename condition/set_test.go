package condition_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"
	"unsafe"
	"weak"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestNewNamesTheBadArgument(t *testing.T) {
	for _, c := range []struct {
		client condition.Client
		node   string
		retry  backoff.Policy
		want   string
	}{
		{nil, nodeName, backoff.Policy{}, "nodes is nil"},
		{&server{}, "", backoff.Policy{}, `nodeName is ""`},
		{&server{}, "a/b\n", backoff.Policy{}, `nodeName is "a/b\n"`},
		{&server{}, nodeName, backoff.Policy{Disabled: true}, "Options.Retry is Disabled"},
		{&server{}, nodeName, backoff.Policy{Factor: 0.5}, "Options.Retry: Policy.Factor"},
	} {
		_, err := condition.New(c.client, c.node, condition.Options{Retry: c.retry})
		testkit.ErrorContains(t, err, c.want)
	}
}

func TestSetWorksBeforeRunAndIsReadableAtOnce(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.check(r.flush(time.Second)) // there is nothing to wait for
		r.set(network, no)
		r.put(condition.Condition{Type: disk, Status: yes, Reason: "Broken", Message: "on fire"})
		want := condition.Condition{Type: disk, Status: yes, Reason: "Broken", Message: "on fire", Since: time.Now()}
		if got, ok := r.Get(disk); !ok || got != want {
			r.t.Errorf("Get: %+v, %v", got, ok)
		}
		if got := r.List(); !slices.Equal(got, []condition.Condition{want, {Type: network, Status: no, Since: time.Now()}}) {
			r.t.Errorf("List: %+v", got)
		}
		equal(r.t, "requests before Run", len(r.server.requests()), 0)
		testkit.ErrorContains(r.t, r.flush(time.Second), "Run has not been called")

		r.run()
		r.wantStored(disk, yes)
		r.wantStored(network, no)
		r.wantWrites(1)
		equal(r.t, "log", r.log.String(), "")
	})
}

func TestSetDoesNotWaitForAHangingServer(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.inject(hang)
		r.run()
		start := time.Now()
		for i := range 100 {
			r.set(disk, flip(i))
		}
		equal(r.t, "time taken", time.Since(start), 0)
	})
}

func TestAnIdenticalSetWritesNothing(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for range 100 {
			r.put(condition.Condition{Type: disk, Status: yes, Message: "bad \xff", Since: time.Now(), TTL: time.Minute})
			synctest.Sleep(time.Second)
		}
		equal(r.t, "patches", len(r.server.sent()), 1)
	})
}

func TestAnIdenticalSetAllocatesNothing(t *testing.T) {
	for name, c := range map[string]condition.Condition{
		"plain":   {Message: "fine"},
		"TTL":     {Message: "fine", TTL: time.Hour},
		"long":    {Message: strings.Repeat("é", 5000)},
		"invalid": {Reason: "\xff", Message: strings.Repeat("a\xff", 5000)},
	} {
		r := newRig(t, condition.Options{})
		c.Type, c.Status = disk, yes
		equal(t, name, testing.AllocsPerRun(100, func() { r.check(r.Set(c)) }), 0)
	}
}

func TestSetRejectsWhatIsMalformedAndKeepsWhatItHad(t *testing.T) {
	r := newRig(t, condition.Options{})
	r.check(r.Set(condition.Condition{Type: disk, Status: no}))
	before := r.List()
	for want, c := range map[string]condition.Condition{
		`Status of "DiskFailing" is ""`:     {Type: disk},
		`Status of "DiskFailing" is "true"`: {Type: disk, Status: "true"},
		`Status of "New" is "\x1b"`:         {Type: "New", Status: "\x1b"},
		"TTL of":                            {Type: disk, Status: yes, TTL: -1},
		"Since of":                          {Type: disk, Status: yes, Since: time.Unix(time.Now().UnixMilli(), 0)},
		"1970 to 9999":                      {Type: disk, Status: yes, Since: time.Unix(-1, 0)},
	} {
		testkit.ErrorContains(t, r.Set(c), want)
		testkit.ErrorContains(t, r.Adopt(c), want)
	}
	for _, typ := range []corev1.NodeConditionType{"", " ", "a\nb", "\x1b[2J", "\xff", corev1.NodeConditionType(strings.Repeat("a", 318))} {
		testkit.ErrorContains(t, r.Set(condition.Condition{Type: typ, Status: yes}), fmt.Sprintf("Type is %.80q", typ))
		testkit.ErrorContains(t, r.Remove(typ), fmt.Sprintf("Type is %.80q", typ))
		testkit.ErrorContains(t, r.Release(typ), fmt.Sprintf("Type is %.80q", typ))
		testkit.ErrorContains(t, r.Adopt(condition.Condition{Type: typ, Status: yes}), fmt.Sprintf("Type is %.80q", typ))
	}
	for _, typ := range []corev1.NodeConditionType{"Ready", "MemoryPressure", "DiskPressure", "PIDPressure"} {
		testkit.ErrorContains(t, r.Set(condition.Condition{Type: typ, Status: yes}), "belongs to the kubelet")
		testkit.ErrorContains(t, r.Remove(typ), "belongs to the kubelet")
	}
	if after := r.List(); !slices.Equal(after, before) {
		t.Errorf("List went from %v to %v", before, after)
	}
	r.check(r.Set(condition.Condition{Type: corev1.NodeNetworkUnavailable, Status: no})) // network plugins set it
	for i, since := range []time.Time{time.Unix(0, 0), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)} {
		r.check(r.Set(condition.Condition{Type: disk, Status: flip(i), Since: since}))
	}
}

func TestTheNumberOfTypesIsBounded(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		for i := range 256 {
			r.set(corev1.NodeConditionType(fmt.Sprint("T", i)), no)
		}
		testkit.ErrorContains(r.t, r.Set(condition.Condition{Type: disk, Status: no}), "no room")
		r.remove("T0")
		r.run()
		r.set(disk, no)
		r.wantStored(disk, no)
	})
}

func TestTextIsStoredAsValidUTF8WithinItsLimit(t *testing.T) {
	hostile := "\"},{\"type\":\"Ready\",\"$patch\":\"delete\"}\n\x1b[2J%s%!\x00<&>\u2028\\"
	for _, c := range []struct{ given, want string }{
		{hostile, hostile},
		{"a\xffb", "a\uFFFDb"},
		{strings.Repeat("a", 4096), strings.Repeat("a", 4096)},
		{strings.Repeat("a", 1<<20), strings.Repeat("a", 4096)},
		{strings.Repeat("a", 4093) + "🔥", strings.Repeat("a", 4093)},
		{strings.Repeat("a", 4092) + "🔥\x80", strings.Repeat("a", 4092) + "🔥"},
		{strings.Repeat("a\xff", 2048), strings.Repeat("a\uFFFD", 1024)},
		{strings.Repeat("\x80", 5000), "\uFFFD"},
	} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.run()
			r.put(condition.Condition{Type: disk, Status: yes, Reason: c.given, Message: c.given})
			synctest.Sleep(time.Minute)
			stored := r.server.stored(disk)
			equal(r.t, "stored message", stored.Message, c.want)
			equal(r.t, "message from List", r.List()[0].Message, c.want)
			if len(stored.Reason) > 256 || !utf8.ValidString(stored.Reason) || stored.Reason == "" || !strings.HasPrefix(c.want, stored.Reason) {
				r.t.Errorf("stored reason: %q", stored.Reason)
			}
			r.wantStored(corev1.NodeReady, yes)
			r.wantWrites(1)
		})
	}
}

func TestTheRestOfAMessageThatWasCutIsNotKeptInMemory(t *testing.T) {
	r := newRig(t, condition.Options{})
	message := strings.Repeat("a", 1<<20)
	whole := weak.Make(unsafe.StringData(message))
	r.check(r.Set(condition.Condition{Type: disk, Status: yes, Message: message}))
	runtime.GC()
	equal(t, "is freed", whole.Value() == nil, true)
	equal(t, "bytes kept", len(r.List()[0].Message), 4096)
}

func TestAnEmptyReasonAndMessageClearTheOldOnes(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.put(condition.Condition{Type: disk, Status: yes, Reason: "Broken", Message: "disk on fire"})
		r.set(disk, no)
		stored := r.server.stored(disk)
		equal(r.t, "stored", string(stored.Status)+stored.Reason+stored.Message, "False")
	})
}

func TestTheTransitionTimeMovesOnlyWithTheStatus(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		wantSince := func(c condition.Condition, want time.Time) {
			r.t.Helper()
			c.Type = disk
			r.put(c)
			synctest.Sleep(10 * time.Minute)
			equal(r.t, "stored", r.server.stored(disk).LastTransitionTime.Unix(), want.Unix())
			equal(r.t, "from List", r.List()[0].Since, want)
		}
		synctest.Sleep(1500 * time.Millisecond)
		start := time.Now()
		wantSince(condition.Condition{Status: yes}, start)
		wantSince(condition.Condition{Status: yes, Message: "worse", Since: time.Now()}, start)
		wantSince(condition.Condition{Status: no}, time.Now())
		wantSince(condition.Condition{Status: yes, Since: longAgo.Time}, longAgo.Time)
		equal(r.t, "repairs", r.metric("repairs_total"), 0)
	})
}

func TestARestartAdoptsTheTransitionTimeIfTheStatusMatches(t *testing.T) {
	for name, order := range map[string]func(r *rig, set func()){
		"set before Run": func(r *rig, set func()) { set(); r.run() },
		"set after Run":  func(r *rig, set func()) { r.run(); set() },
		"no watch":       func(r *rig, set func()) { r.server.breakWatch(errForbidden); r.run(); set() },
		"after an outage": func(r *rig, set func()) {
			r.server.breakWatch(errInternal)
			r.server.inject(failWith(errInternal))
			r.run()
			set()
			r.server.inject(nil)
			synctest.Sleep(time.Minute)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, condition.Options{}, func(r *rig) {
				r.server.create(
					corev1.NodeCondition{Type: disk, Status: yes, Message: "old", LastTransitionTime: longAgo},
					corev1.NodeCondition{Type: network, Status: yes, LastTransitionTime: longAgo},
					corev1.NodeCondition{Type: "Timeless", Status: yes})
				start := time.Now()
				order(r, func() {
					r.set(disk, yes)
					r.set(network, no)
					r.set("Timeless", yes)
				})
				equal(r.t, "same status", r.server.stored(disk).LastTransitionTime.Unix(), longAgo.Unix())
				equal(r.t, "same status, from List", r.List()[0].Since.Unix(), longAgo.Unix())
				equal(r.t, "other status", r.server.stored(network).LastTransitionTime.Unix(), start.Unix())
				equal(r.t, "no stored time", r.server.stored("Timeless").LastTransitionTime.Unix(), start.Unix())
			})
		})
	}
}

func TestOtherConditionsKeepTheirContentAndOrder(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		other := left("LeftByAnEarlierProcess", yes)
		r.server.create(corev1.NodeCondition{Type: network, Status: no}, ready, corev1.NodeCondition{Type: disk, Status: no}, other)
		r.run()
		synctest.Sleep(time.Hour)
		equal(r.t, "patches with nothing set", len(r.server.sent()), 0)

		r.set(disk, yes)
		r.set(network, yes)
		synctest.Sleep(time.Hour)
		got := r.server.conditions()
		if len(got) != 4 || got[0].Type != network || got[1] != ready || got[2].Type != disk || got[3] != other {
			r.t.Errorf("the Node has %+v", got)
		}
	})
}

func TestAStatusThatWasSeenToChangeAdoptsNoTransitionTime(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.create(corev1.NodeCondition{Type: disk, Status: yes, LastTransitionTime: longAgo})
		r.set(disk, no)
		r.set(disk, yes)
		r.run()
		equal(r.t, "transition time", r.server.stored(disk).LastTransitionTime.Unix(), time.Now().Unix())
	})
}

func TestTheTypesOfNodeProblemDetectorsUsersAreAccepted(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		for _, typ := range []corev1.NodeConditionType{"GPU Unhealthy", "NVLink:0", `a"b`, "a/b/c", "磁盘", corev1.NodeConditionType(strings.Repeat("a", 317))} {
			r.set(typ, yes)
			r.check(r.flush(time.Minute))
			r.wantStored(typ, yes)
			equal(r.t, "status metric", r.metric("status", fmt.Sprintf("type=%q", typ)), 1)
		}
	})
}

func TestAllConditionsTogetherStayUnder512KiB(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		long := strings.Repeat("x", 5000)
		largest := func(i int) condition.Condition {
			return condition.Condition{Type: corev1.NodeConditionType(fmt.Sprintf("%0317d", i)), Status: unknown, Reason: long, Message: long}
		}
		length := func(i int) int {
			r.check(r.Set(largest(i)))
			c, _ := r.Get(largest(i).Type)
			return len(c.Message)
		}
		for i := range 256 {
			equal(r.t, fmt.Sprint("message ", i), length(i), map[bool]int{true: 4096, false: 512}[i < 64])
		}
		equal(r.t, "a repeat", length(0), 4096)
		r.run()
		node := corev1.Node{Status: corev1.NodeStatus{Conditions: r.server.conditions()}}
		if size := node.Size(); len(node.Status.Conditions) != 257 || size > 512<<10 {
			r.t.Errorf("%d conditions in %d bytes", len(node.Status.Conditions), size)
		}

		// Each way in which a message goes gives its room back.
		r.check(r.Remove(largest(0).Type))
		r.check(r.Release(largest(1).Type))
		r.check(r.Set(condition.Condition{Type: largest(2).Type, Status: unknown}))
		equal(r.t, "lengths", fmt.Sprint(length(100), length(101), length(102), length(103)), "4096 4096 4096 512")
	})
}

func TestASetThatDiffersInOneFieldIsNoRepeat(t *testing.T) {
	for want, next := range map[string]condition.Condition{
		"True New ":                            {Type: disk, Status: yes, Reason: "New"},
		"True  new":                            {Type: disk, Status: yes, Message: "new"},
		"Unknown TTLExpired No report for 10s": {Type: disk, Status: yes, TTL: 10 * time.Second},
	} {
		inBubble(t, condition.Options{}, func(r *rig) {
			r.run()
			r.set(disk, yes)
			r.put(next)
			synctest.Sleep(time.Minute)
			got := r.server.stored(disk)
			equal(r.t, "stored", fmt.Sprint(got.Status, " ", got.Reason, " ", got.Message), want)
		})
	}
}
