package ipmetrics

import "github.com/prometheus/client_golang/prometheus"

// A metric reads one series from a Snapshot.
type metric struct {
	desc *prometheus.Desc
	read func(*Snapshot) prometheus.Metric // nil while the series is absent
}

// A series names a metric.
type series struct {
	name, help string
	labels     prometheus.Labels
}

func (s series) gauge(value func(*Snapshot) figure) metric {
	return s.number(prometheus.GaugeValue, value)
}

func (s series) counter(value func(*Snapshot) figure) metric {
	return s.number(prometheus.CounterValue, value)
}

func (s series) number(kind prometheus.ValueType, value func(*Snapshot) figure) metric {
	desc := prometheus.NewDesc(s.name, s.help, nil, s.labels)
	return metric{desc, func(snap *Snapshot) prometheus.Metric {
		v := value(snap)
		if !v.known {
			return nil
		}
		m, err := prometheus.NewConstMetric(desc, kind, v.float)
		return orInvalid(desc, m, err)
	}}
}

// reuseHistogram has bounds given in seconds, and a unit of which a second has perSecond.
func (s series) reuseHistogram(f family, bounds []float64, perSecond float64) metric {
	desc := prometheus.NewDesc(s.name, s.help, nil, s.labels)
	return metric{desc, func(snap *Snapshot) prometheus.Metric {
		if !snap.Synced {
			return nil
		}
		reuse := &snap.usage(f).Reuse
		m, err := prometheus.NewConstHistogram(desc, reuse.Count, reuse.seconds*perSecond, reuse.buckets(bounds, perSecond))
		return orInvalid(desc, m, err)
	}}
}

func orInvalid(desc *prometheus.Desc, m prometheus.Metric, err error) prometheus.Metric {
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}

// ifSynced returns n as a figure that is known once the folder has been read.
func (s *Snapshot) ifSynced(n uint64) figure { return figure{n, float64(n), s.Synced} }

// ifReused returns value as a figure that is known after the first reuse.
func (r *Reuse) ifReused(value float64) figure { return figure{float: value, known: r.Count > 0} }

func flag(set bool) figure {
	if set {
		return knownFigure(1)
	}
	return knownFigure(0)
}

func describe(metrics []metric, ch chan<- *prometheus.Desc) {
	for _, m := range metrics {
		ch <- m.desc
	}
}

func collect(metrics []metric, snap Snapshot, ch chan<- prometheus.Metric) {
	for _, m := range metrics {
		if value := m.read(&snap); value != nil {
			ch <- value
		}
	}
}
