package ipmetrics

import (
	"net/netip"
	"slices"
	"time"
)

// Reuse sums up the intervals from an address's release to its next allocation.
// Within about two minutes, conntrack may still send the old pod's traffic to the
// new one.
type Reuse struct {
	// Count is the number of intervals. Min and Mean have no meaning while it is 0.
	Count     uint64
	Min, Mean time.Duration

	seconds float64                  // the sum, which would overflow a Duration
	within  [len(reuseBounds)]uint64 // how many were no longer than each bound
}

// reuseBounds holds, in seconds, the bounds of both histograms: ours and netd's.
var reuseBounds = [...]float64{1, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60, 120, 300, 900, 3600}

func (r *Reuse) observe(interval time.Duration) {
	if r.Count == 0 || interval < r.Min {
		r.Min = interval
	}
	r.Count++
	seconds := interval.Seconds()
	r.seconds += seconds
	r.Mean = time.Duration(r.seconds / float64(r.Count) * float64(time.Second))
	for i, bound := range reuseBounds {
		if seconds <= bound {
			r.within[i]++
		}
	}
}

// buckets returns a histogram on some of reuseBounds, in a unit of which a second
// has perSecond.
func (r *Reuse) buckets(bounds []float64, perSecond float64) map[float64]uint64 {
	buckets := make(map[float64]uint64, len(bounds))
	for _, bound := range bounds {
		buckets[bound*perSecond] = r.within[slices.Index(reuseBounds[:], bound)]
	}
	return buckets
}

// generationSize is the least number of free addresses whose release is
// remembered, and half the most. The others have been free for longer than all of
// these, and in a large IPv6 range they never come round again.
const generationSize = 2048

// A reuseTimer times the reuse of one family's addresses.
type reuseTimer struct {
	Reuse
	recent, older map[netip.Addr]time.Time // when each address was released
}

func (t *reuseTimer) released(addr netip.Addr, now time.Time) {
	if t.recent == nil || len(t.recent) == generationSize {
		t.older, t.recent = t.recent, map[netip.Addr]time.Time{}
	}
	t.recent[addr] = now
}

func (t *reuseTimer) allocated(addr netip.Addr, now time.Time) {
	released, ok := t.recent[addr]
	if !ok {
		released, ok = t.older[addr]
	}
	if ok {
		delete(t.recent, addr)
		delete(t.older, addr)
		t.observe(max(now.Sub(released), 0))
	}
}

// forget is for lost events: any address may have been used again meanwhile.
func (t *reuseTimer) forget() { t.recent, t.older = nil, nil }
