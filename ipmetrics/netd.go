package ipmetrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// netd serves one network's figures under the ten names of GKE's netd.
type netd struct {
	read  func() figures // zero figures if there is no such network
	cache metricCache

	usedIPv4, usedIPv6, assignedIPv4, assignedIPv6 *prometheus.Desc
	dualStack, dualStackErrors, surplus            *prometheus.Desc
	reuseMin, reuseMean, reuse                     *prometheus.Desc
}

func newNetd(read func() figures) *netd {
	desc := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, nil, nil) }
	return &netd{
		read:            read,
		usedIPv4:        desc("used_ipv4_addr_count", "IPv4 addresses that have a file."),
		usedIPv6:        desc("used_ipv6_addr_count", "IPv6 addresses that have a file."),
		assignedIPv4:    desc("ipv4_assigned_count", "Size of the IPv4 subnets, less two for each."),
		assignedIPv6:    desc("ipv6_assigned_count", "Size of the IPv6 subnets, less one for each."),
		dualStack:       desc("dual_stack_count", "Owners that hold an address of each family."),
		dualStackErrors: desc("dual_stack_error_count", "Owners on a dual-stack network that lack a family."),
		surplus:         desc("duplicate_ip_count", "Addresses that an owner holds beyond one for each range set."),
		reuseMin:        desc("ip_reuse_minimum_time_milliseconds", "Shortest time from an IPv4 address's release to its next allocation."),
		reuseMean:       desc("ip_reuse_average_time_milliseconds", "Mean time from an IPv4 address's release to its next allocation."),
		reuse:           desc("ip_reuse_time_duration_milliseconds", "Time from an IPv4 address's release to its next allocation."),
	}
}

func (n *netd) Describe(ch chan<- *prometheus.Desc) {
	sendAll(ch, []*prometheus.Desc{
		n.usedIPv4, n.usedIPv6, n.assignedIPv4, n.assignedIPv6,
		n.dualStack, n.dualStackErrors, n.surplus, n.reuseMin, n.reuseMean, n.reuse,
	})
}

func (n *netd) Collect(ch chan<- prometheus.Metric) {
	sendAll(ch, n.cache.get(n.read(), n.metrics))
}

func (n *netd) metrics(f *figures) []prometheus.Metric {
	if !f.Synced {
		return nil
	}
	var b batch
	v4, v6 := &f.family[ipv4], &f.family[ipv6]
	b.addHistogram(n.reuse, &v4.histogram, []float64{5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 55, 60}, 1000)
	if !f.running {
		return b
	}
	gauge := func(desc *prometheus.Desc, value float64) { b.add(desc, prometheus.GaugeValue, value) }
	gauge(n.usedIPv4, float64(v4.Used))
	gauge(n.usedIPv6, float64(v6.Used))
	gauge(n.dualStack, float64(f.dualStackOwners))
	gauge(n.dualStackErrors, float64(v4.OwnersWithout+v6.OwnersWithout))
	gauge(n.surplus, float64(v4.Surplus+v6.Surplus))
	if v4.subnetSizeKnown {
		gauge(n.assignedIPv4, v4.subnetSize)
	}
	if v6.subnetSizeKnown {
		gauge(n.assignedIPv6, v6.subnetSize)
	}
	if v4.Reuse.Count > 0 {
		gauge(n.reuseMin, float64(v4.Reuse.Min)/float64(time.Millisecond))
		gauge(n.reuseMean, float64(v4.Reuse.Mean)/float64(time.Millisecond))
	}
	return b
}
