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

func (p *checkpoint) expectCondition(typ corev1.NodeConditionType, allowed ...corev1.ConditionStatus) {
	got := status(p.Conditions, typ)
	p.expect(slices.Contains(allowed, got), "%s is %q, want one of %q", typ, got, allowed)
	p.expectMetric(1, 1, "nodekit_condition_status", fmt.Sprintf("type=%q", typ), fmt.Sprintf("status=%q", got))
}

func statusOf(problem bool) corev1.ConditionStatus {
	if problem {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func (p *checkpoint) agentStart() time.Time {
	return p.Agent.Status.ContainerStatuses[0].State.Running.StartedAt.Time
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
				if min(age, p.at.Sub(p.agentStart())) > capture.LeakAge+capture.LeakMargin {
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
	if p.Store == nil { // no folder, which a wrong mount would look like too
		p.expectCondition(ipPressure, corev1.ConditionUnknown)
	} else {
		p.expectCondition(ipPressure, statusOf(pressure))
	}
}

func (p *checkpoint) checkKills() {
	since := func(start time.Time, kinds ...string) (n int) {
		for _, f := range p.facts {
			if slices.Contains(kinds, f.kind) && f.at.After(start) && f.at.Before(p.at) {
				n++
			}
		}
		return n
	}
	// A new agent looks back one window, and keeps the True of the last agent for one more.
	lookBack := p.agentStart().Add(-killWindow)
	frequent := func(start time.Time) corev1.ConditionStatus {
		return statusOf(since(start, containerKilled, processKilled) >= manyKills)
	}
	p.expectCondition(frequentKills, frequent(p.at.Add(-killWindow+tolerance)), frequent(lookBack.Add(-tolerance)))

	if !slices.Contains(p.Agent.Spec.Containers[0].Args, "-kernel-log=poll") {
		return // the API alone does not show every kill
	}
	for _, kind := range []string{containerKilled, processKilled} {
		p.expectMetric(since(lookBack.Add(tolerance), kind), since(lookBack.Add(-tolerance), kind), "nodekit_oom_records_total", fmt.Sprintf("kind=%q", kind))
	}
}
