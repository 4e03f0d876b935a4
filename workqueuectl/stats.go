package workqueuectl

import (
	"time"

	"github.com/nodekit/nodekit/workqueuectl/internal/queue"
)

// stats are plain numbers, counted under the dispatcher's lock, which a worker
// holds anyway. They become Prometheus metrics at scrape time.
type stats struct {
	retries, drops      uint64
	results             [outcomes]uint64
	queueTime, workTime histogram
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
	sum    float64             // in nanoseconds; the waits of a long queue would overflow an int64
}

func (h *histogram) observe(start, end queue.Instant) {
	if end == queue.Untimed {
		return
	}
	d, bucket := end.Since(start), 0
	for bound := firstBucket; d > bound && bucket < buckets; bound *= bucketRatio {
		bucket++
	}
	h.counts[bucket]++
	h.sum += float64(d)
}
