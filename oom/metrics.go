package oom

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/internal/promreg"
	"github.com/nodekit/nodekit/internal/recent"
)

// metrics is the collector of all Observers in one registry. Unlike a CounterVec it
// lets go of quiet series, since namespaces come and go. A nil *metrics counts nothing.
type metrics struct {
	recordsDesc, droppedDesc, healthyDesc, unreportedDesc, overrunsDesc *prometheus.Desc

	mu      sync.Mutex // guards the fields below
	records recent.Map[series, uint64]
	dropped int
	// The series of health and of the kernel's log appear once an Observer has use for them.
	hasRun, hasLog                     bool
	running                            []checker
	outOfScope, unattributed, overruns int
}

type series struct {
	kind      Kind
	namespace string
}

// A checker is an Observer that runs, or one of its sources.
type checker interface{ Err() error }

func newMetrics(registry prometheus.Registerer) (*metrics, error) {
	if registry == nil {
		return nil, nil
	}
	return promreg.Share(registry, &metrics{
		recordsDesc: prometheus.NewDesc("nodekit_oom_records_total",
			"OOM kills and containers evicted for memory, whether delivered or dropped.", []string{"kind", "namespace"}, nil),
		droppedDesc: prometheus.NewDesc("nodekit_oom_records_dropped_total",
			"Records dropped because too many were waiting for the consumer.", nil, nil),
		healthyDesc: prometheus.NewDesc("nodekit_oom_healthy",
			"1 while the OOM observer runs and can read all its sources, else 0.", nil, nil),
		unreportedDesc: prometheus.NewDesc("nodekit_oom_kernel_kills_unreported_total",
			"Kills in the kernel's log that could not be tied to a pod in scope.", []string{"reason"}, nil),
		overrunsDesc: prometheus.NewDesc("nodekit_oom_kernel_log_overruns_total",
			"Times that the kernel overwrote part of its log before it was read.", nil, nil),
		records: recent.Map[series, uint64]{Period: 24 * time.Hour, Limit: 20_000},
	})
}

func (m *metrics) locked(change func()) {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		change()
	}
}

func (m *metrics) countRecord(record *Record, queued bool, now time.Time) {
	m.locked(func() {
		if !queued {
			m.dropped++
		}
		key := series{record.Kind, strings.ToValidUTF8(record.Namespace, "\uFFFD")}
		count, _ := m.records.Get(key) // before it can expire
		m.records.Age(now)
		m.records.Put(key, count+1)
	})
}

func (m *metrics) countUnreported(found *findings) {
	if found.outOfScope+found.unattributed > 0 {
		m.locked(func() {
			m.outOfScope += found.outOfScope
			m.unattributed += found.unattributed
		})
	}
}

func (m *metrics) countOverrun() { m.locked(func() { m.overruns++ }) }

func (m *metrics) started(observer checker, withLog bool) {
	m.locked(func() { m.hasRun, m.hasLog, m.running = true, m.hasLog || withLog, append(m.running, observer) })
}

func (m *metrics) stopped(observer checker) {
	m.locked(func() { m.running = slices.DeleteFunc(m.running, func(c checker) bool { return c == observer }) })
}

func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range [...]*prometheus.Desc{m.recordsDesc, m.droppedDesc, m.healthyDesc, m.unreportedDesc, m.overrunsDesc} {
		descs <- desc
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	records, running, hasRun, hasLog := maps.Collect(m.records.All), slices.Clone(m.running), m.hasRun, m.hasLog
	dropped, outOfScope, unattributed, overruns := m.dropped, m.outOfScope, m.unattributed, m.overruns
	m.mu.Unlock()

	for key, count := range records {
		promreg.Send(out, m.recordsDesc, prometheus.CounterValue, float64(count), string(key.kind), key.namespace)
	}
	promreg.Send(out, m.droppedDesc, prometheus.CounterValue, float64(dropped))
	if hasRun {
		failing := slices.ContainsFunc(running, func(observer checker) bool { return observer.Err() != nil })
		promreg.Send(out, m.healthyDesc, prometheus.GaugeValue, promreg.OneIf(len(running) > 0 && !failing))
	}
	if hasLog {
		promreg.Send(out, m.unreportedDesc, prometheus.CounterValue, float64(outOfScope), "out_of_scope")
		promreg.Send(out, m.unreportedDesc, prometheus.CounterValue, float64(unattributed), "unattributed")
		promreg.Send(out, m.overrunsDesc, prometheus.CounterValue, float64(overruns))
	}
}
