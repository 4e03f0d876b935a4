package condition

import (
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
)

// A collector reads a Manager's metrics at scrape time.
type collector struct {
	manager                                                *Manager
	status, writes, repairs, lastSuccess, inSync, watching *prometheus.Desc
}

func newCollector(m *Manager) *collector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("nodekit_condition_"+name, help, labels, prometheus.Labels{"node": m.nodeName})
	}
	return &collector{
		manager:     m,
		status:      desc("status", "1 for the status that a condition has, and 0 for the other two.", "type", "status"),
		writes:      desc("writes_total", "Attempts to write the conditions to the Node, by result.", "result"),
		repairs:     desc("repairs_total", "Conditions put back after someone else changed or removed them."),
		lastSuccess: desc("last_success_timestamp_seconds", "When the last write succeeded; 0 before the first."),
		inSync:      desc("in_sync", "0 while requests fail, the Node is missing or another writer fights over a condition; else 1."),
		watching:    desc("watching", "1 while the Node is watched, so that repairs are prompt; else 0."),
	}
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.status, c.writes, c.repairs, c.lastSuccess, c.inSync, c.watching} {
		descs <- desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	m := c.manager
	m.lock()
	conditions, counts, watching := m.state.list(), m.state.counts, m.state.watch.open && m.phase == running
	m.unlock()

	send := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		metrics <- metric
	}
	for _, condition := range conditions {
		for _, status := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown} {
			send(c.status, prometheus.GaugeValue, oneIf(condition.Status == status), string(condition.Type), string(status))
		}
	}
	var lastSuccess float64
	if counts.successes > 0 {
		lastSuccess = float64(counts.lastSuccess.Unix())
	}
	send(c.writes, prometheus.CounterValue, float64(counts.successes), "success")
	send(c.writes, prometheus.CounterValue, float64(counts.failures), "error")
	send(c.repairs, prometheus.CounterValue, float64(counts.repairs))
	send(c.lastSuccess, prometheus.GaugeValue, lastSuccess)
	send(c.inSync, prometheus.GaugeValue, oneIf(m.Err() == nil))
	send(c.watching, prometheus.GaugeValue, oneIf(watching))
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
