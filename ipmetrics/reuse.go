package ipmetrics

import (
	"net/netip"
	"slices"
	"time"

	"github.com/nodekit/nodekit/internal/recent"
)

// reuseBounds holds, in seconds, the bounds of both histograms: ours and netd's.
var reuseBounds = [...]float64{1, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60, 120, 300, 900, 3600}

// A reuseHistogram holds the reuse intervals of one family.
type reuseHistogram struct {
	Reuse
	seconds float64                  // the sum, which would overflow a Duration
	within  [len(reuseBounds)]uint64 // how many were no longer than each bound
}

func (h *reuseHistogram) observe(interval time.Duration) {
	if h.Count == 0 || interval < h.Min {
		h.Min = interval
	}
	h.Count++
	seconds := interval.Seconds()
	h.seconds += seconds
	h.Mean = time.Duration(h.seconds / float64(h.Count) * float64(time.Second))
	for i, bound := range reuseBounds {
		if seconds <= bound {
			h.within[i]++
		}
	}
}

// buckets returns the counts for some of reuseBounds. perSecond converts each bound from
// seconds to the metric's unit.
func (h *reuseHistogram) buckets(bounds []float64, perSecond float64) map[float64]uint64 {
	buckets := make(map[float64]uint64, len(bounds))
	for _, bound := range bounds {
		buckets[bound*perSecond] = h.within[slices.Index(reuseBounds[:], bound)]
	}
	return buckets
}

// rememberedReleases is the least number of free addresses whose release is remembered,
// and half the most. The others have been free for longer than all of these, and in a
// large IPv6 range they never come round again.
const rememberedReleases = 2048

// A reuseTimer times the reuse of one family's addresses.
type reuseTimer struct {
	reuseHistogram
	releasedAt recent.Map[netip.Addr, time.Time] // bounded by number alone, so it is never aged
}

// forget drops every release. After lost events, any address may have been used again.
// The first scan counts as such a loss, so this also makes the timer ready.
func (t *reuseTimer) forget() {
	t.releasedAt = recent.Map[netip.Addr, time.Time]{Limit: rememberedReleases}
}

// released takes a release. timed says that it happened now, and not at some earlier time.
func (t *reuseTimer) released(addr netip.Addr, timed bool, now time.Time) {
	if timed {
		t.releasedAt.Put(addr, now)
	}
}

// allocated takes an allocation, as released takes a release.
func (t *reuseTimer) allocated(addr netip.Addr, timed bool, now time.Time) {
	if at, ok := t.releasedAt.Get(addr); ok && timed {
		t.observe(max(now.Sub(at), 0))
	}
	t.releasedAt.Delete(addr)
}
