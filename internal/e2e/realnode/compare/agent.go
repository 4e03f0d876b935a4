package compare

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/e2e/realnode/capture"
)

// These are the agent's documented rules.
const (
	ipPressure    corev1.NodeConditionType = "PodIPPressure"
	frequentKills corev1.NodeConditionType = "FrequentOOMKills"
	manyKills                              = 3
	killWindow                             = 10 * time.Minute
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

var namedContainer = regexp.MustCompile(`[Cc]ontainer (\S+)`)

// agentRecords returns the agent's Events. Each version counts, since it never updates one.
func agentRecords(events []capture.Entry[*corev1.Event]) (records []record) {
	for _, entry := range events {
		event := entry.Value
		if event.Source.Component != "nodeagent" {
			continue
		}
		r := record{
			ID: event.Name, Kind: event.Reason, Time: event.FirstTimestamp.Time, seen: entry.At,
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

// A checkpoint collects what is wrong at one moment.
type checkpoint struct {
	capture.Checkpoint
	at     time.Time
	facts  []fact
	checks int
	faults []string
}

func (p *checkpoint) expect(ok bool, format string, args ...any) {
	p.checks++
	if !ok {
		p.faults = append(p.faults, fmt.Sprintf(format, args...))
	}
}

// metric returns the sum of the series that have this name and these labels.
func (p *checkpoint) metric(name string, labels ...string) (sum float64, found bool) {
	series := regexp.MustCompile(`(?m)^` + name + `(\{.*\})? (\S+)$`)
	for _, match := range series.FindAllStringSubmatch(p.Metrics, -1) {
		if !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(match[1], label) }) {
			value, err := strconv.ParseFloat(match[2], 64)
			if err != nil {
				value = math.NaN()
			}
			sum, found = sum+value, true
		}
	}
	return sum, found
}

func (p *checkpoint) expectMetric(least, most int, name string, labels ...string) {
	got, found := p.metric(name, labels...)
	found = found || strings.HasSuffix(name, "_total") // a counter's series may begin at 1
	p.expect(found && got >= float64(least) && got <= float64(most), "%s%s is %v (exported: %t), want %d to %d", name, labels, got, found, least, most)
}

func (p *checkpoint) expectCondition(typ corev1.NodeConditionType, mustBeTrue, mayBeTrue bool) {
	got := status(p.Conditions, typ)
	p.expect(got == corev1.ConditionTrue && mayBeTrue || got == corev1.ConditionFalse && !mustBeTrue, "%s is %q", typ, got)
	p.expectMetric(1, 1, "nodekit_condition_status", fmt.Sprintf("type=%q", typ), fmt.Sprintf("status=%q", got))
}

func (p *checkpoint) checkHealth() {
	p.expect(strings.TrimSpace(p.Readiness) == "ok", "/readyz says %q", p.Readiness)
	p.expect(p.Agent.Status.ContainerStatuses[0].RestartCount == 0, "the agent's container was restarted")
	for _, gauge := range []string{"nodekit_condition_in_sync", "nodekit_oom_healthy", "nodekit_ip_healthy", "nodekit_workqueue_healthy"} {
		p.expectMetric(1, 1, gauge)
	}
}

func (p *checkpoint) checkAddresses() {
	pressure := false
	for _, family := range []struct {
		label, separator string
		capacity         int
	}{{`family="ipv4"`, ".", capture.IPv4Capacity}, {`family="ipv6"`, ":", capture.IPv6Capacity}} {
		var used, surelyLeaked, maybeLeaked int
		for address, written := range p.Store {
			if !strings.Contains(address, family.separator) {
				continue
			}
			used++
			if age := p.at.Sub(written); !slices.Contains(p.PodIPs, address) && age > capture.LeakAge-capture.LeakMargin {
				maybeLeaked++
				if age > capture.LeakAge+capture.LeakMargin {
					surelyLeaked++
				}
			}
		}
		free := family.capacity - used
		p.expectMetric(family.capacity, family.capacity, "nodekit_ip_addresses_capacity", family.label)
		p.expectMetric(used, used, "nodekit_ip_addresses_used", family.label)
		p.expectMetric(free, free, "nodekit_ip_addresses_free", family.label)
		p.expectMetric(surelyLeaked, maybeLeaked, "nodekit_ip_addresses_leaked", family.label)
		p.expectMetric(0, 0, "nodekit_ip_addresses_duplicate", family.label)
		pressure = pressure || free*10 <= family.capacity
	}
	p.expectCondition(ipPressure, pressure, pressure)
}

func (p *checkpoint) checkKills() {
	since := func(start time.Time, kind string) (n int) {
		for _, f := range p.facts {
			if f.kind == kind && f.at.After(start) && f.at.Before(p.at) {
				n++
			}
		}
		return n
	}
	window := p.at.Add(-killWindow)
	p.expectCondition(frequentKills, since(window.Add(tolerance), containerKilled) >= manyKills, since(window.Add(-tolerance), containerKilled) >= manyKills)

	if !slices.Contains(p.Agent.Spec.Containers[0].Args, "-kernel-log=poll") {
		return // the API alone does not show every kill
	}
	// A new process counts from one window before its start.
	lookBack := p.Agent.Status.ContainerStatuses[0].State.Running.StartedAt.Add(-killWindow)
	for _, kind := range []string{containerKilled, processKilled} {
		p.expectMetric(since(lookBack.Add(tolerance), kind), since(lookBack.Add(-tolerance), kind), "nodekit_oom_records_total", fmt.Sprintf("kind=%q", kind))
	}
}
