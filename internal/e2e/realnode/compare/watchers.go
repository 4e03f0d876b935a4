package compare

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

// compareWatchers holds each watcher that reads the log to the facts. The one that does
// not is there for comparison, and is held only to the same IDs.
func (c *comparison) compareWatchers(lines []capture.Entry[capture.Record]) {
	const row = "%-10v %6v %6v %6v %6v   %-32v %v\n"
	fmt.Fprintf(c.out, "\n"+row, "Watcher", "Right", "Missed", "Twice", "Wrong", "To OOMKilled: median, 90%, most", "To ProcessKilled")
	ids := map[int]string{}
	for _, watcher := range []capture.Watcher{capture.Device, capture.Poll, capture.Restarted, capture.APIOnly} {
		v := match(c.facts, c.recordsOf(watcher, lines))
		fmt.Fprintf(c.out, row, watcher, len(v.found), len(v.missed), len(v.twice), len(v.wrong),
			spread(v.delays(c.facts, containerKilled)), spread(v.delays(c.facts, processKilled)))
		if watcher != capture.APIOnly {
			c.failEach(string(watcher), v.faults())
		}
		for i, r := range v.found {
			if r.Kind == processKilled && r.Process == "" {
				continue // the API's record is of the container's end, not of one kill
			}
			if id, ok := ids[i]; ok && id != r.ID {
				c.failf("%s: %s has the ID %s, and in another watcher %s", watcher, r, r.ID, id)
			}
			ids[i] = r.ID
		}
	}
}

// recordsOf drops a record whose ID an earlier process of the watcher printed, as a
// consumer does after a restart.
func (c *comparison) recordsOf(watcher capture.Watcher, lines []capture.Entry[capture.Record]) (records []record) {
	firstProcess := map[string]int{}
	for _, line := range lines {
		if line.Value.Watcher != watcher {
			continue
		}
		r := record{seen: line.At}
		c.check(json.Unmarshal(line.Value.Record, &r))
		if first, ok := firstProcess[r.ID]; !ok || first == line.Value.Process {
			firstProcess[r.ID] = line.Value.Process
			records = append(records, r)
		}
	}
	return records
}

func spread(sorted []time.Duration) string {
	if len(sorted) == 0 {
		return "-"
	}
	at := func(percent int) time.Duration { return sorted[(len(sorted)*percent+99)/100-1].Round(time.Millisecond) }
	return fmt.Sprintf("%v, %v, %v", at(50), at(90), at(100))
}
