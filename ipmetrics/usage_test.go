package ipmetrics

import (
	"encoding/json"
	"math"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/nodekit/nodekit/internal/testkit"
)

func TestARangeHasThePluginsJSON(t *testing.T) {
	const text = `{"subnet":"10.0.0.0/24","rangeStart":"10.0.0.10","rangeEnd":"10.0.0.20","gateway":"10.0.0.254"}`
	var r Range
	testkit.Check(t, json.Unmarshal([]byte(text), &r))
	equal(t, "the range", r, partOf24("10.0.0.10", "10.0.0.20", "10.0.0.254"))
	for want, r := range map[string]Range{text: r, `{"subnet":"10.0.0.0/24"}`: partOf24("", "", "")} {
		got, err := json.Marshal(r)
		testkit.Check(t, err)
		equal(t, "its JSON", string(got), want)
	}
}

func TestASnapshotSurvivesJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		busyNode(f)
		want := f.Snapshot()
		data, err := json.Marshal(want)
		testkit.Check(t, err)
		var got Snapshot
		testkit.Check(t, json.Unmarshal(data, &got))
		equal(t, "the Snapshot", got, want)
		wantKnown(t, "leaks", got.IPv4.Leaked, 6)
		wantKnown(t, "a capacity that no float64 holds", got.IPv6.Capacity, math.MaxUint64-1)
	})
}

func TestAnUnknownFigureIsNullInJSON(t *testing.T) {
	usage := Usage{Used: 3, capacity: known(3), free: known(0)}
	data, err := json.Marshal(usage)
	testkit.Check(t, err)
	equal(t, "the JSON", string(data), `{"Used":3,"Allocations":0,"Releases":0,"Reuse":{"Count":0,"Min":0,"Mean":0},"Unreadable":0,"Outside":0,`+
		`"Ownerless":0,"Surplus":0,"OwnersWithout":0,"Capacity":3,"Free":0,"Leaked":null,"Unrecorded":null,"Duplicates":null}`)
	got := Usage{leaked: known(7)}
	testkit.Check(t, json.Unmarshal(data, &got))
	equal(t, "the Usage", got, usage)
	equal(t, "cmp tells 0 from unknown", cmp.Diff(usage, Usage{Used: 3, capacity: known(3)}) != "", true)
}
