package ipmetrics

import (
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/nodekit/nodekit/internal/promreg"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

const (
	prefix      = "nodekit_ip_"
	healthyHelp = "1 while every source can be read and the figures are current."
)

// descs describes the metrics of a network.
type descs struct {
	used, capacity, free, outside                   *prometheus.Desc
	unreadable, ownerless, surplus, missingFamily   *prometheus.Desc
	unclaimed, leaked, unrecorded, duplicates       *prometheus.Desc
	allocations, releases, reuse, reuseMin          *prometheus.Desc
	dualStack, primary, synced, present, watchAlive *prometheus.Desc
	rescans, readErrors, apiErrors                  *prometheus.Desc

	all []*prometheus.Desc
}

// newDescs takes the network label. It is constant for a Collector, so that several can
// share a registry, and variable for a Set.
func newDescs(constant prometheus.Labels, variable ...string) *descs {
	d := new(descs)
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		d.all = append(d.all, prometheus.NewDesc(prefix+name, help, slices.Concat(variable, labels), constant))
		return d.all[len(d.all)-1]
	}
	d.used = desc("addresses_used", "Addresses that have a file.", "family")
	d.capacity = desc("addresses_capacity", "Pods that the ranges can give an address.", "family")
	d.free = desc("addresses_free", "Further pods that can get an address.", "family")
	d.outside = desc("addresses_outside", "Used addresses in none of the known subnets.", "family")
	d.unreadable = desc("addresses_unreadable", "Used addresses whose file cannot be read.", "family")
	d.ownerless = desc("addresses_ownerless", "Used addresses whose file has stayed empty.", "family")
	d.surplus = desc("addresses_surplus", "Addresses that an owner holds beyond one for each range set.", "family")
	d.missingFamily = desc("owners_missing_family", "Owners on a dual-stack network that lack an address of this family.", "family")
	d.unclaimed = desc("addresses_unclaimed", "Used addresses that no live pod has claimed for five minutes.", "family")
	d.leaked = desc("addresses_leaked", "Unclaimed addresses, less those that a live pod may hold.", "family")
	d.unrecorded = desc("addresses_unrecorded", "Addresses of live pods that have had no file for five minutes.", "family")
	d.duplicates = desc("addresses_duplicate", "Addresses that two or more live pods report.", "family")
	d.allocations = desc("allocations_total", "Addresses allocated since the first scan.", "family")
	d.releases = desc("releases_total", "Addresses released since the first scan.", "family")
	d.reuse = desc("reuse_interval_seconds", "Time from an address's release to its next allocation.", "family")
	d.reuseMin = desc("reuse_interval_min_seconds", "Shortest time from an address's release to its next allocation.", "family")
	d.dualStack = desc("owners_dual_stack", "Owners that hold an address of each family.")
	d.primary = desc("network_primary", "1 if this network is known to give pods the addresses in their status.")
	d.synced = desc("synced", "1 if the last scan read the folder or found it missing.")
	d.present = desc("folder_present", "1 if the network's folder exists.")
	d.watchAlive = desc("watch_alive", "1 if changes are seen as they happen, 0 if by polling.")
	d.rescans = desc("rescans_total", "Scans of the whole folder.", "reason")
	d.readErrors = desc("read_errors_total", "Failed reads of the folder or of an address's file.")
	d.apiErrors = desc("api_errors_total", "Failures to list or watch the Node or its Pods.")
	return d
}

// collect sends a network's metrics. labels holds the values of newDescs' variable labels.
func (d *descs) collect(ch chan<- prometheus.Metric, f *figures, cache *metricCache, labels ...string) {
	promreg.Send(ch, d.readErrors, prometheus.CounterValue, float64(f.ReadErrors), labels...)
	promreg.Send(ch, d.apiErrors, prometheus.CounterValue, float64(f.apiErrors), labels...)
	for i, reason := range hostlocal.ScanReasons() {
		promreg.Send(ch, d.rescans, prometheus.CounterValue, float64(f.Scans[i]), append(slices.Clip(labels), reason)...)
	}
	sendAll(ch, cache.get(*f, func(f *figures) []prometheus.Metric { return d.cachedMetrics(f, labels) }))
}

func (d *descs) cachedMetrics(f *figures, labels []string) []prometheus.Metric {
	var b batch
	if f.running {
		b.add(d.primary, prometheus.GaugeValue, promreg.OneIf(f.primary), labels...)
		b.add(d.synced, prometheus.GaugeValue, promreg.OneIf(f.Synced), labels...)
		b.add(d.present, prometheus.GaugeValue, promreg.OneIf(f.Present), labels...)
		b.add(d.watchAlive, prometheus.GaugeValue, promreg.OneIf(f.Watching), labels...)
	}
	if !f.Synced {
		return b
	}
	if f.running {
		b.add(d.dualStack, prometheus.GaugeValue, float64(f.dualStackOwners), labels...)
	}
	for _, family := range families {
		usage, labels := &f.family[family], append(slices.Clip(labels), family.String())
		b.add(d.allocations, prometheus.CounterValue, float64(usage.Allocations), labels...)
		b.add(d.releases, prometheus.CounterValue, float64(usage.Releases), labels...)
		b.addHistogram(d.reuse, &usage.histogram, []float64{1, 5, 10, 30, 60, 120, 300, 900, 3600}, 1, labels...)
		if f.running {
			d.addFamilyGauges(&b, usage, labels)
		}
	}
	return b
}

func (d *descs) addFamilyGauges(b *batch, u *familyFigures, labels []string) {
	gauge := func(desc *prometheus.Desc, value float64) { b.add(desc, prometheus.GaugeValue, value, labels...) }
	gauge(d.used, float64(u.Used))
	gauge(d.outside, float64(u.Outside))
	gauge(d.unreadable, float64(u.Unreadable))
	gauge(d.ownerless, float64(u.Ownerless))
	gauge(d.surplus, float64(u.Surplus))
	gauge(d.missingFamily, float64(u.OwnersWithout))
	if u.capacity.known {
		gauge(d.capacity, u.capacityValue)
	}
	if u.free.known {
		gauge(d.free, u.freeValue)
	}
	if u.leaked.known {
		gauge(d.unclaimed, float64(u.unclaimed))
		gauge(d.leaked, float64(u.leaked.n))
		gauge(d.unrecorded, float64(u.unrecorded.n))
		gauge(d.duplicates, float64(u.duplicates.n))
	}
	if u.Reuse.Count > 0 {
		gauge(d.reuseMin, u.Reuse.Min.Seconds())
	}
}

// A batch collects constant metrics. A bad one fails the scrape, and does not panic.
type batch []prometheus.Metric

func (b *batch) add(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	*b = append(*b, metric)
}

// addHistogram takes bounds in seconds. perSecond converts seconds to the metric's unit.
func (b *batch) addHistogram(desc *prometheus.Desc, h *reuseHistogram, bounds []float64, perSecond float64, labels ...string) {
	written := &writtenHistogram{desc: desc}
	metric, err := prometheus.NewConstHistogram(desc, h.Count, h.seconds*perSecond, h.buckets(bounds, perSecond), labels...)
	if err == nil {
		err = metric.Write(&written.metric)
	}
	written.err = err
	*b = append(*b, written)
}

// A writtenHistogram is a constant histogram whose buckets have been built and sorted
// once. client_golang's does that at each scrape.
type writtenHistogram struct {
	desc   *prometheus.Desc
	metric dto.Metric
	err    error
}

func (h *writtenHistogram) Desc() *prometheus.Desc { return h.desc }

func (h *writtenHistogram) Write(out *dto.Metric) error {
	out.Label, out.Histogram = h.metric.GetLabel(), h.metric.GetHistogram()
	return h.err
}

// A metricCache keeps the metrics of the last scrape, for as long as the figures stay the
// same. The zero metricCache is ready, and safe for concurrent use.
type metricCache struct{ last atomic.Pointer[scraped] }

type scraped struct {
	figures figures
	metrics []prometheus.Metric
}

// get returns what build makes of f. The counts of scans and errors are left out, since
// they change between scrapes even on an idle node.
func (c *metricCache) get(f figures, build func(*figures) []prometheus.Metric) []prometheus.Metric {
	f.Scans, f.ReadErrors, f.apiErrors = hostlocal.ScanCounts{}, 0, 0
	last := c.last.Load()
	if last == nil || last.figures != f {
		last = &scraped{figures: f}
		last.metrics = build(&last.figures)
		c.last.Store(last)
	}
	return last.metrics
}

func sendAll[T any](ch chan<- T, values []T) {
	for _, value := range values {
		ch <- value
	}
}
