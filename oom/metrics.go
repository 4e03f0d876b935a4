package oom

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/internal/promreg"
)

// metrics is the collector of all Observers in one registry. Unlike a
// CounterVec it lets go of quiet series, since namespaces come and go.
type metrics struct {
	records *prometheus.Desc
	dropped prometheus.Counter

	mu     sync.Mutex
	counts fading[series, uint64]
}

type series struct {
	kind      Kind
	namespace string
}

// newMetrics returns nil, which counts nothing, if there is no registry.
func newMetrics(registry prometheus.Registerer) (*metrics, error) {
	if registry == nil {
		return nil, nil
	}
	return promreg.Share(registry, &metrics{
		records: prometheus.NewDesc("nodekit_oom_records_total",
			"OOM kills and containers evicted for memory, whether delivered or dropped.", []string{"kind", "namespace"}, nil),
		dropped: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "nodekit_oom_records_dropped_total",
			Help: "Records dropped because too many were waiting for the consumer.",
		}),
		counts: fading[series, uint64]{period: 24 * time.Hour, limit: 20_000},
	})
}

func (m *metrics) count(record *Record, queued bool, now time.Time) {
	if m == nil {
		return
	}
	if !queued {
		m.dropped.Inc()
	}
	key := series{record.Kind, strings.ToValidUTF8(record.Namespace, "\uFFFD")}
	m.mu.Lock()
	defer m.mu.Unlock()
	count, _ := m.counts.get(key) // before it can fade
	m.counts.age(now)
	m.counts.put(key, count+1)
}

func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	descs <- m.records
	m.dropped.Describe(descs)
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	counts := maps.Collect(m.counts.all)
	m.mu.Unlock()
	for key, count := range counts {
		metric, err := prometheus.NewConstMetric(m.records, prometheus.CounterValue, float64(count), string(key.kind), key.namespace)
		if err != nil {
			metric = prometheus.NewInvalidMetric(m.records, err)
		}
		out <- metric
	}
	m.dropped.Collect(out)
}
