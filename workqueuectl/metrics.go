package workqueuectl

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A reading is a controller's figures at one instant.
type reading struct {
	stats
	depth               int
	unfinished, longest time.Duration
}

func (c *Controller[K]) read() reading {
	now := c.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	figures := reading{stats: c.queue.stats, depth: c.queue.depth()}
	for r := range c.queue.running.all() {
		figures.unfinished += now.since(r.since)
		figures.longest = max(figures.longest, now.since(r.since))
	}
	return figures
}

// A collector exports one controller. The name is a constant label, so that
// controllers with different names share a registry.
type collector struct {
	read func() reading

	depth, adds, retries, queueTime, workTime, unfinished, longest, results, drops *prometheus.Desc
}

func newCollector(name string, read func() reading) *collector {
	desc := func(metric, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(metric, help, labels, prometheus.Labels{"name": name})
	}
	return &collector{
		read:       read,
		depth:      desc("workqueue_depth", "Keys that are ready and wait for a worker."),
		adds:       desc("workqueue_adds_total", "Times that a key became ready."),
		retries:    desc("workqueue_retries_total", "Retries scheduled after a failure."),
		queueTime:  desc("workqueue_queue_duration_seconds", "How long a ready key waited for a worker."),
		workTime:   desc("workqueue_work_duration_seconds", "How long a run took."),
		unfinished: desc("workqueue_unfinished_work_seconds", "Summed age of the runs under way."),
		longest:    desc("workqueue_longest_running_processor_seconds", "Age of the oldest run under way."),
		results:    desc("nodekit_workqueue_results_total", "Finished runs, by outcome.", "outcome"),
		drops:      desc("nodekit_workqueue_drops_total", "Keys given up on, after a permanent error or the last attempt."),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c *collector) Collect(out chan<- prometheus.Metric) {
	send := func(metric prometheus.Metric, err error) {
		if err != nil {
			metric = prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		}
		out <- metric
	}
	r := c.read()
	send(prometheus.NewConstMetric(c.depth, prometheus.GaugeValue, float64(r.depth)))
	send(prometheus.NewConstMetric(c.unfinished, prometheus.GaugeValue, r.unfinished.Seconds()))
	send(prometheus.NewConstMetric(c.longest, prometheus.GaugeValue, r.longest.Seconds()))
	send(prometheus.NewConstMetric(c.adds, prometheus.CounterValue, float64(r.adds)))
	send(prometheus.NewConstMetric(c.retries, prometheus.CounterValue, float64(r.retries)))
	send(prometheus.NewConstMetric(c.drops, prometheus.CounterValue, float64(r.drops)))
	send(r.queueTime.metric(c.queueTime))
	send(r.workTime.metric(c.workTime))
	for outcome, label := range [outcomes]string{
		succeeded: "success", requeued: "requeue", failed: "error", panicked: "panic", interrupted: "interrupted",
	} {
		send(prometheus.NewConstMetric(c.results, prometheus.CounterValue, float64(r.results[outcome]), label))
	}
}

func (h *histogram) metric(desc *prometheus.Desc) (prometheus.Metric, error) {
	cumulative := make(map[float64]uint64, buckets)
	var count uint64
	// These bounds have the rounding errors that the standard "le" labels have.
	for i, bound := range prometheus.ExponentialBuckets(firstBucket.Seconds(), bucketRatio, buckets) {
		count += h.counts[i]
		cumulative[bound] = count
	}
	return prometheus.NewConstHistogram(desc, count+h.counts[buckets], h.sum/float64(time.Second), cumulative)
}
