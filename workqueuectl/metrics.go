package workqueuectl

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/internal/health"
	"github.com/nodekit/nodekit/internal/promreg"
)

// A reading is a controller's figures at one instant.
type reading struct {
	stats
	adds                uint64
	depth, throttled    int
	unfinished, longest time.Duration
}

func (d *dispatcher[K]) read() reading {
	now := d.now()
	d.mu.Lock()
	defer d.mu.Unlock()
	r := reading{stats: d.stats, adds: d.queue.Readied(), depth: d.queue.Len(now), throttled: d.queue.Throttled(now)}
	for _, age := range d.queue.Running(now) {
		r.unfinished += age
		r.longest = max(r.longest, age)
	}
	return r
}

// A collector exports one controller. The name is a constant label, so that
// controllers with different names share a registry.
type collector struct {
	read func() reading
	err  func() error
	life *health.State

	all                                                []*prometheus.Desc
	healthy, depth, throttled, unfinished, longest     *prometheus.Desc
	adds, retries, drops, results, queueTime, workTime *prometheus.Desc
}

func newCollector(name string, read func() reading, err func() error, life *health.State) *collector {
	c := &collector{read: read, err: err, life: life}
	desc := func(metric, help string, labels ...string) *prometheus.Desc {
		d := prometheus.NewDesc(metric, help, labels, prometheus.Labels{"name": name})
		c.all = append(c.all, d)
		return d
	}
	c.depth = desc("workqueue_depth", "Keys that are ready and wait for a worker.")
	c.adds = desc("workqueue_adds_total", "Times that a key became ready.")
	c.retries = desc("workqueue_retries_total", "Retries scheduled after a failure.")
	c.queueTime = desc("workqueue_queue_duration_seconds", "How long a ready key waited for a worker.")
	c.workTime = desc("workqueue_work_duration_seconds", "How long a run took.")
	c.unfinished = desc("workqueue_unfinished_work_seconds", "Summed age of the runs under way.")
	c.longest = desc("workqueue_longest_running_processor_seconds", "Age of the oldest run under way.")
	c.healthy = desc("nodekit_workqueue_healthy", "1 while the controller's Err is nil, and otherwise 0.")
	c.throttled = desc("nodekit_workqueue_throttled_retries", "Failing keys that are due but wait for the limit on retries.")
	c.results = desc("nodekit_workqueue_results_total", "Finished runs, by outcome.", "outcome")
	c.drops = desc("nodekit_workqueue_drops_total", "Keys given up on, after a permanent error or the last attempt.")
	return c
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	r := c.read()
	promreg.Send(out, c.healthy, prometheus.GaugeValue, promreg.OneIf(c.err() == nil))
	if c.life.Running() {
		promreg.Send(out, c.depth, prometheus.GaugeValue, float64(r.depth))
		promreg.Send(out, c.throttled, prometheus.GaugeValue, float64(r.throttled))
		promreg.Send(out, c.unfinished, prometheus.GaugeValue, r.unfinished.Seconds())
		promreg.Send(out, c.longest, prometheus.GaugeValue, r.longest.Seconds())
	}
	promreg.Send(out, c.adds, prometheus.CounterValue, float64(r.adds))
	promreg.Send(out, c.retries, prometheus.CounterValue, float64(r.retries))
	promreg.Send(out, c.drops, prometheus.CounterValue, float64(r.drops))
	for outcome, label := range [outcomes]string{
		succeeded: "success", requeued: "requeue", failed: "error", panicked: "panic", interrupted: "interrupted",
	} {
		promreg.Send(out, c.results, prometheus.CounterValue, float64(r.results[outcome]), label)
	}
	out <- r.queueTime.metric(c.queueTime)
	out <- r.workTime.metric(c.workTime)
}

func (h *histogram) metric(desc *prometheus.Desc) prometheus.Metric {
	cumulative := make(map[float64]uint64, buckets)
	var count uint64
	// These bounds have the same rounding errors as the standard "le" labels.
	for i, bound := range prometheus.ExponentialBuckets(firstBucket.Seconds(), bucketRatio, buckets) {
		count += h.counts[i]
		cumulative[bound] = count
	}
	metric, err := prometheus.NewConstHistogram(desc, count+h.counts[buckets], h.sum/float64(time.Second), cumulative)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return metric
}
