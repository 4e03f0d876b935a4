package ipmetrics

import (
	"math"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Netd returns the same figures under the ten names of GKE's netd, for dashboards
// that were made for it. They have no labels, so a registry takes those of one
// network only. Reuse there is of IPv4 alone.
func (c *Collector) Netd() prometheus.Collector { return &netd{c, netdMetrics()} }

type netd struct {
	collector *Collector
	metrics   []metric
}

func (n *netd) Describe(ch chan<- *prometheus.Desc) { describe(n.metrics, ch) }

func (n *netd) Collect(ch chan<- prometheus.Metric) { collect(n.metrics, n.collector.Snapshot(), ch) }

func netdMetrics() []metric {
	named := func(name, help string) series { return series{name: name, help: help} }
	milliseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	return []metric{
		named("used_ipv4_addr_count", "IPv4 addresses that have a file.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.IPv4.Used) }),
		named("used_ipv6_addr_count", "IPv6 addresses that have a file.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.IPv6.Used) }),
		named("dual_stack_count", "Owners that hold an address of each family.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.DualStackOwners) }),
		named("dual_stack_error_count", "Owners on a dual-stack network that lack a family.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.IPv4.OwnersWithout + s.IPv6.OwnersWithout) }),
		named("duplicate_ip_count", "Addresses beyond their owner's first of a family.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.IPv4.Surplus + s.IPv6.Surplus) }),
		named("ipv4_assigned_count", "Size of the IPv4 subnets, less two for each.").
			gauge(func(s *Snapshot) figure { return s.IPv4.assigned }),
		named("ipv6_assigned_count", "Size of the IPv6 subnets, less one for each.").
			gauge(func(s *Snapshot) figure { return s.IPv6.assigned }),
		named("ip_reuse_minimum_time_milliseconds", "Shortest time from an IPv4 address's release to its next allocation.").
			gauge(func(s *Snapshot) figure { return s.IPv4.Reuse.ifReused(milliseconds(s.IPv4.Reuse.Min)) }),
		named("ip_reuse_average_time_milliseconds", "Mean time from an IPv4 address's release to its next allocation.").
			gauge(func(s *Snapshot) figure { return s.IPv4.Reuse.ifReused(milliseconds(s.IPv4.Reuse.Mean)) }),
		named("ip_reuse_time_duration_milliseconds", "Time from an IPv4 address's release to its next allocation.").
			reuseHistogram(ipv4, []float64{5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60}, 1000),
	}
}

// netdSize is a subnet's size as netd counts it, with the gateway.
func netdSize(subnet netip.Prefix) float64 {
	size := math.Ldexp(1, hostBits(subnet))
	if subnet.Addr().Is4() {
		return size - 2
	}
	return size - 1
}
