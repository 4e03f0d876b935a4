package workqueuectl

import "time"

// stats are plain numbers under the controller's lock, which is held anyway.
// They become Prometheus metrics at scrape time.
type stats struct {
	adds, retries, drops uint64
	results              [outcomes]uint64
	queueTime, workTime  histogram
}

// An outcome is how a run ended.
type outcome uint8

const (
	succeeded outcome = iota
	requeued          // succeeded, with a RequeueAfter
	failed
	panicked
	interrupted // failed after the controller's stop cancelled it
	outcomes
)

// Buckets are the powers of ten from 10 ns to 1,000 s, as in controller-runtime.
// Kubernetes' own are the first ten.
const (
	firstBucket = 10 * time.Nanosecond
	bucketRatio = 10
	buckets     = 12
)

type histogram struct {
	counts [buckets + 1]uint64 // not cumulative; the last is for the overflow
	sum    float64             // of nanoseconds, which a long queue would overflow an int64 with
}

func (h *histogram) observe(start, end instant) {
	if end == untimed {
		return
	}
	d, bucket := end.since(start), 0
	for bound := firstBucket; d > bound && bucket < buckets; bound *= bucketRatio {
		bucket++
	}
	h.counts[bucket]++
	h.sum += float64(d)
}
