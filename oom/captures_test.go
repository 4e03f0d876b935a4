package oom_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

// A capture is one folder of testdata/kernel, whose README gives the format.
type capture struct {
	Boot  time.Time
	Kills []struct {
		Time                    time.Time
		Pod, Container, Process string
		Reported, GroupKill     bool
	}
	Want    []oom.Record
	moments []moment // in the order of time
}

// A moment is a line of the log or a step of the API.
type moment struct {
	at   time.Time
	line string
	step oomcase.Step
}

func eachCapture(t *testing.T, test func(*testing.T, *capture)) {
	t.Helper()
	paths, err := filepath.Glob("testdata/kernel/*/truth.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no captures: %v", err)
	}
	for _, path := range paths {
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, readCapture(t, dir)) })
	}
}

func readCapture(t *testing.T, dir string) *capture {
	t.Helper()
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name))
		testkit.Check(t, err)
		return string(data)
	}
	var c capture
	testkit.Check(t, json.Unmarshal([]byte(read("truth.json")), &c))
	for line := range strings.Lines(read("kmsg.txt")) {
		stamp, err := strconv.ParseInt(strings.Split(line, ",")[2], 10, 64)
		testkit.Check(t, err)
		c.moments = append(c.moments, moment{at: c.Boot.Add(time.Duration(stamp) * time.Microsecond), line: line})
	}
	for line := range strings.Lines(read("watch.jsonl")) {
		var change struct {
			At     time.Time
			Type   string
			Object json.RawMessage
		}
		testkit.Check(t, json.Unmarshal([]byte(line), &change))
		step := oomcase.Step{Op: map[string]string{"DELETED": "delete"}[change.Type]}
		if strings.Contains(line, `"involvedObject"`) {
			step.Event = &corev1.Event{}
			testkit.Check(t, json.Unmarshal(change.Object, step.Event))
		} else {
			step.Pod = &corev1.Pod{}
			testkit.Check(t, json.Unmarshal(change.Object, step.Pod))
		}
		obj, _ := objectOf(step)
		obj.SetResourceVersion("") // the fake clientset's lists have versions of their own
		c.moments = append(c.moments, moment{at: change.At, step: step})
	}
	slices.SortStableFunc(c.moments, func(a, b moment) int { return a.at.Compare(b.at) })
	return &c
}

// replay plays a capture in a bubble. The log comes late by lag, or if that is negative, the API does.
func (c *capture) replay(t *testing.T, scope oom.Scope, withLog bool, lag time.Duration) (records []oom.Record) {
	t.Helper()
	moments := slices.Clone(c.moments)
	for i := range moments {
		if isLog := moments[i].line != ""; isLog == (lag > 0) {
			moments[i].at = moments[i].at.Add(lag.Abs())
		}
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return a.at.Compare(b.at) })
	synctest.Test(t, func(t *testing.T) {
		synctest.Sleep(time.Until(c.moments[0].at.Add(-time.Minute)))
		client, log, opts := fake.NewSimpleClientset(), oomcase.NewKernelLog(c.Boot), oom.Options{}
		if withLog {
			opts.Kernel = log
		}
		observer := start(t, client, opts, scope)
		for _, m := range moments {
			synctest.Sleep(time.Until(m.at))
			if m.line == "" {
				applyStep(t, client, m.step)
			} else if withLog {
				log.Append(m.line)
			}
		}
		synctest.Sleep(10 * time.Minute)
		records = drain(observer)
	})
	return records
}

// summaries gives "KIND POD/CONTAINER" for each record, sorted.
func summaries(records []oom.Record) []string {
	var lines []string
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s %s/%s", r.Kind, r.Pod, r.Container))
	}
	return slices.Sorted(slices.Values(lines))
}

func idsOf(records []oom.Record) []string {
	var ids []string
	for _, record := range records {
		ids = append(ids, record.ID)
	}
	return slices.Sorted(slices.Values(ids))
}

func TestEveryCaptureGivesEachKillOnceWhicheverSourceIsLate(t *testing.T) {
	eachCapture(t, func(t *testing.T, c *capture) {
		t.Helper()
		onTime := c.replay(t, oom.Scope{}, true, 0)
		equal(t, summaries(onTime), summaries(c.Want))
		equal(t, len(slices.Compact(idsOf(onTime))), len(onTime))
		for _, lag := range []time.Duration{0, time.Second, 5 * time.Second, -4 * time.Second} {
			records := c.replay(t, oom.Scope{Node: "node-a"}, true, lag)
			equal(t, summaries(records), summaries(c.Want))
			equal(t, idsOf(records), idsOf(onTime))
		}
	})
}

func TestARecordFromACapturedLogHasTheKillsTimeAndProcess(t *testing.T) {
	eachCapture(t, func(t *testing.T, c *capture) {
		t.Helper()
		inLog := map[string]bool{}
		for _, k := range c.Kills {
			inLog[fmt.Sprint(k.Pod, k.Container, k.Process, k.Time)] = k.Reported || k.GroupKill
		}
		for _, r := range c.replay(t, oom.Scope{}, true, 0) {
			fromLog := inLog[fmt.Sprint(r.Pod, r.Container, r.Process, r.Time)]
			if fromLog == r.Exited || !fromLog && r.Pod != "single" || r.Role == "" || r.Role != oom.Sandbox && r.LimitBytes == 0 {
				t.Errorf("got %+v", r)
			}
		}
	})
}

func TestAKilledFromACapturedLogHasTheIDThatTheAPIAloneGives(t *testing.T) {
	eachCapture(t, func(t *testing.T, c *capture) {
		t.Helper()
		fromAPI := idsOf(c.replay(t, oom.Scope{}, false, 0))
		for _, r := range c.replay(t, oom.Scope{}, true, 0) {
			equal(t, slices.Contains(fromAPI, r.ID), r.Kind == oom.Killed)
		}
	})
}
