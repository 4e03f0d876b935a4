package compare

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

func (c *comparison) compareAgent(checkpoints []capture.Entry[capture.Checkpoint]) {
	fmt.Fprintln(c.out)
	for _, entry := range checkpoints {
		p := checkpoint{Checkpoint: entry.Value, at: entry.At, facts: c.facts}
		p.checkHealth()
		p.checkAddresses()
		p.checkKills()
		c.failEach(p.Name, p.faults)
		memory, _ := p.metric("process_resident_memory_bytes")
		fmt.Fprintf(c.out, "%d of %d right, in %.0f MiB: %s\n", p.checks-len(p.faults), p.checks, memory/(1<<20), p.Name)
	}

	v := match(c.facts, agentRecords(c.read(capture.Events)))
	c.failEach("Events", v.faults())
	fmt.Fprintf(c.out, "\nEvents: %d right, %d missed, %d twice, %d wrong. From the kill to an OOMKilled (median, 90%%, most): %s\n",
		len(v.found), len(v.missed), len(v.twice), len(v.wrong), spread(v.delays(c.facts, containerKilled)))
	c.checkHistory(c.read(capture.Nodes), checkpoints)
}

var (
	kindOfReason   = map[string]string{"OOMKilled": containerKilled, "ProcessOOMKilled": processKilled, "EvictedForMemory": evicted}
	namedContainer = regexp.MustCompile(`[Cc]ontainer ([-\w]+)`)
)

// agentRecords returns the agent's Events. Each version counts, since it never updates one.
func agentRecords(events []capture.Entry[*corev1.Event]) (records []record) {
	for _, entry := range events {
		event := entry.Value
		if event.Source.Component != "nodeagent" {
			continue
		}
		r := record{
			ID: event.Name, Kind: kindOfReason[event.Reason], Time: event.FirstTimestamp.Time, seen: entry.At,
			Namespace: event.InvolvedObject.Namespace, Pod: event.InvolvedObject.Name,
		}
		if name := namedContainer.FindStringSubmatch(event.Message); name != nil {
			r.Container = name[1]
		}
		records = append(records, r)
	}
	return records
}

// checkHistory looks between the checkpoints. A condition that is True at two in a row
// must be True in every version of the Node between them, whatever was restarted.
func (c *comparison) checkHistory(nodes []capture.Entry[*corev1.Node], checkpoints []capture.Entry[capture.Checkpoint]) {
	for i, to := range checkpoints[1:] {
		from := checkpoints[i]
		for _, typ := range []corev1.NodeConditionType{ipPressure, frequentKills} {
			if status(from.Value.Conditions, typ) != corev1.ConditionTrue || status(to.Value.Conditions, typ) != corev1.ConditionTrue {
				continue
			}
			for _, node := range nodes {
				if got := status(node.Value.Status.Conditions, typ); got != corev1.ConditionTrue && node.At.After(from.At) && node.At.Before(to.At) {
					c.failf("%s: on the way there, %s was %q at %s", to.Value.Name, typ, got, node.At.Format(time.TimeOnly))
				}
			}
		}
	}
}

func status(conditions []corev1.NodeCondition, typ corev1.NodeConditionType) corev1.ConditionStatus {
	if i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == typ }); i >= 0 {
		return conditions[i].Status
	}
	return ""
}
