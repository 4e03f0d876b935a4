package oom_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/nodekit/nodekit/internal/oomcase"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom"
)

func TestTheJSONHasTheExitCodeExactlyIfItIsKnown(t *testing.T) {
	const start = `{"id":"","kind":"","time":"2026-03-04T12:00:00Z","namespace":"","pod":""`
	for rest, record := range map[string]oom.Record{
		`}`:                {},
		`,"exitCode":0}`:   {Exited: true},
		`,"exitCode":137}`: {Exited: true, ExitCode: 137},
		`,"role":"Init","process":"a\nb","limitReached":"Pod"}`: {Role: oom.Init, Process: "a\nb", LimitReached: oom.PodLimit},
	} {
		record.Time = noon
		data, err := json.Marshal(record)
		testkit.Check(t, err)
		equal(t, string(data), start+rest)
		var back oom.Record
		testkit.Check(t, json.Unmarshal(data, &back))
		equal(t, back, record)
	}
	testkit.ErrorContains(t, json.Unmarshal([]byte(`{"exitCode":"x"}`), new(oom.Record)), "exitCode")
}

// Users store IDs. released.json has the records that commit 78fa9c5 gave for each case.
func TestEveryCaseKeepsTheIDsAndTheJSONThatWereReleased(t *testing.T) {
	data, err := os.ReadFile("testdata/released.json")
	testkit.Check(t, err)
	var released map[string][]oom.Record
	testkit.Check(t, json.Unmarshal(data, &released))
	oomcase.Each(t, "testdata/cases", func(t *testing.T, c oomcase.Case) {
		t.Helper()
		_, name, _ := strings.Cut(t.Name(), "/")
		records, _ := throughHandlers(t, c)
		equal(t, idsOf(records), idsOf(released[name]))
		for i, old := range released[name] {
			equal(t, old.ExitCode, records[i].ExitCode)
		}
	})
}

func TestIDsThatLackAUIDOrAContainerIDKeepTheirForm(t *testing.T) {
	pod := oomcase.Evicted(oomcase.Killed(newPod("a"), noon), noon)
	pod.UID, pod.Status.Message, app(pod).State.Terminated.ContainerID = "", oomcase.LowOnMemory, ""
	equal(t, idsOf(observe(t, pod)), []string{"shop/a//evicted", "shop/a/app/0-1772625600"})
}
