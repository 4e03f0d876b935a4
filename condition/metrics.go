package condition

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/internal/promreg"
)

// A report is what a Manager knows at the time of a scrape.
type report struct {
	running, inSync, watching bool
	conditions                []Condition
	counts                    counts
}

// metrics is the collector of one Manager.
type metrics struct {
	read func() report

	status, writes, repairs, lastSuccess, inSync, watching *prometheus.Desc

	callbackPanics prometheus.Counter
	checkResults   *prometheus.CounterVec
	checkDuration  *prometheus.HistogramVec
}

func newMetrics(nodeName string, read func() report) *metrics {
	const prefix = "nodekit_condition_"
	node := prometheus.Labels{"node": nodeName}
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(prefix+name, help, labels, node)
	}
	return &metrics{
		read:        read,
		status:      desc("status", "1 for the status that a condition has, and 0 for the other two.", "type", "status"),
		writes:      desc("writes_total", "Attempts to write the conditions to the Node, by result.", "result"),
		repairs:     desc("repairs_total", "Conditions put back, or removed again, after someone else changed them."),
		lastSuccess: desc("last_success_timestamp_seconds", "When the last write succeeded; 0 before the first."),
		inSync:      desc("in_sync", "1 while the manager runs and keeps the Node in step; else 0."),
		watching:    desc("watching", "1 while the Node is watched, so that repairs are prompt; else 0."),
		callbackPanics: prometheus.NewCounter(prometheus.CounterOpts{
			Name: prefix + "callback_panics_total", Help: "Calls of OnTransition that did not return.", ConstLabels: node,
		}),
		checkResults: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "check_results_total", Help: "Rounds of a check, by result.", ConstLabels: node,
		}, []string{"type", "result"}),
		checkDuration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "check_duration_seconds", Help: "How long a probe took, up to its timeout.", ConstLabels: node,
			Buckets: []float64{0.001, 0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30},
		}, []string{"type"}),
	}
}

// addCheck starts a check's series at zero, so that a rate sees its first failure.
func (m *metrics) addCheck(typ corev1.NodeConditionType) {
	for _, r := range allResults {
		m.checkResults.WithLabelValues(string(typ), string(r))
	}
	m.checkDuration.WithLabelValues(string(typ))
}

func (m *metrics) removeCheck(typ corev1.NodeConditionType) {
	m.checkResults.DeletePartialMatch(prometheus.Labels{"type": string(typ)})
	m.checkDuration.DeleteLabelValues(string(typ))
}

func (m *metrics) recordCheck(typ corev1.NodeConditionType, r result, took time.Duration) {
	m.checkResults.WithLabelValues(string(typ), string(r)).Inc()
	if r != stuck { // that round made no call
		m.checkDuration.WithLabelValues(string(typ)).Observe(took.Seconds())
	}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.status, m.writes, m.repairs, m.lastSuccess, m.inSync, m.watching} {
		out <- desc
	}
	m.callbackPanics.Describe(out)
	m.checkResults.Describe(out)
	m.checkDuration.Describe(out)
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	r := m.read()
	m.callbackPanics.Collect(out)
	m.checkResults.Collect(out)
	m.checkDuration.Collect(out)
	promreg.Send(out, m.writes, prometheus.CounterValue, float64(r.counts.successes), "success")
	promreg.Send(out, m.writes, prometheus.CounterValue, float64(r.counts.failures), "error")
	promreg.Send(out, m.repairs, prometheus.CounterValue, float64(r.counts.repairs))
	promreg.Send(out, m.inSync, prometheus.GaugeValue, promreg.OneIf(r.inSync))
	if !r.running {
		return
	}
	for _, c := range r.conditions {
		for _, status := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown} {
			promreg.Send(out, m.status, prometheus.GaugeValue, promreg.OneIf(c.Status == status), string(c.Type), string(status))
		}
	}
	var lastSuccess float64
	if r.counts.successes > 0 {
		lastSuccess = float64(r.counts.lastSuccess.Unix())
	}
	promreg.Send(out, m.lastSuccess, prometheus.GaugeValue, lastSuccess)
	promreg.Send(out, m.watching, prometheus.GaugeValue, promreg.OneIf(r.watching))
}
