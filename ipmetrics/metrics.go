package ipmetrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

const prefix = "nodekit_ip_"

// Describe implements prometheus.Collector.
func (c *Collector) Describe(ch chan<- *prometheus.Desc) { describe(c.metrics, ch) }

// Collect implements prometheus.Collector. All its figures are of one instant.
func (c *Collector) Collect(ch chan<- prometheus.Metric) { collect(c.metrics, c.Snapshot(), ch) }

func networkMetrics(network string) []metric {
	dualStack := series{prefix + "owners_dual_stack", "Owners that hold an address of each family.", prometheus.Labels{"network": network}}.
		gauge(func(s *Snapshot) figure { return s.ifSynced(s.DualStackOwners) })
	return slices.Concat(familyMetrics(network, ipv4), familyMetrics(network, ipv6), []metric{dualStack}, healthMetrics(network))
}

func familyMetrics(network string, f family) []metric {
	named := func(name, help string) series {
		return series{prefix + name, help, prometheus.Labels{"network": network, "family": f.String()}}
	}
	return []metric{
		named("addresses_used", "Addresses that have a file.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.usage(f).Used) }),
		named("addresses_capacity", "Addresses that the ranges can give.").
			gauge(func(s *Snapshot) figure { return s.usage(f).capacity }),
		named("addresses_free", "Addresses that can still be allocated.").
			gauge(func(s *Snapshot) figure { return s.usage(f).free }),
		named("addresses_outside", "Used addresses in none of the known subnets. With any, capacity is unknown.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.usage(f).Outside) }),
		named("addresses_unreadable", "Used addresses whose file cannot be read.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.usage(f).Unreadable) }),
		named("addresses_ownerless", "Used addresses whose file has stayed empty.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.usage(f).Ownerless) }),
		named("addresses_surplus", "Addresses beyond their owner's first of this family.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.usage(f).Surplus) }),
		named("addresses_unclaimed", "Used addresses that no live pod has claimed for five minutes.").
			gauge(func(s *Snapshot) figure { return s.usage(f).unclaimed }),
		named("addresses_leaked", "Unclaimed addresses, less the live pods that may hold one.").
			gauge(func(s *Snapshot) figure { return s.usage(f).leaked }),
		named("addresses_unrecorded", "Addresses of live pods that have had no file for five minutes.").
			gauge(func(s *Snapshot) figure { return s.usage(f).unrecorded }),
		named("owners_missing_family", "Owners on a dual-stack network that lack an address of this family.").
			gauge(func(s *Snapshot) figure { return s.ifSynced(s.usage(f).OwnersWithout) }),
		named("allocations_total", "Addresses allocated since the first scan.").
			counter(func(s *Snapshot) figure { return s.ifSynced(s.usage(f).Allocations) }),
		named("releases_total", "Addresses released since the first scan.").
			counter(func(s *Snapshot) figure { return s.ifSynced(s.usage(f).Releases) }),
		named("reuse_interval_seconds", "Time from an address's release to its next allocation.").
			reuseHistogram(f, []float64{1, 5, 10, 30, 60, 120, 300, 900, 3600}, 1),
		named("reuse_interval_min_seconds", "Shortest time from an address's release to its next allocation.").
			gauge(func(s *Snapshot) figure { return s.usage(f).Reuse.ifReused(s.usage(f).Reuse.Min.Seconds()) }),
	}
}

func healthMetrics(network string) []metric {
	named := func(name, help string) series {
		return series{prefix + name, help, prometheus.Labels{"network": network}}
	}
	metrics := []metric{
		named("synced", "1 if the last scan read the folder or found it missing.").
			gauge(func(s *Snapshot) figure { return flag(s.Synced) }),
		named("folder_present", "1 if the network's folder exists.").
			gauge(func(s *Snapshot) figure { return flag(s.FolderPresent) }),
		named("watch_alive", "1 if changes are seen as they happen, 0 if by polling or not at all.").
			gauge(func(s *Snapshot) figure { return flag(s.Watching) }),
		named("read_errors_total", "Failed reads of the folder or of an address's file.").
			counter(func(s *Snapshot) figure { return knownFigure(s.ReadErrors) }),
		named("api_errors_total", "Failures to list or watch the Node or its Pods.").
			counter(func(s *Snapshot) figure { return knownFigure(s.APIErrors) }),
	}
	for _, reason := range reasonNames {
		rescans := named("rescans_total", "Scans of the whole folder.")
		rescans.labels["reason"] = reason
		metrics = append(metrics, rescans.counter(func(s *Snapshot) figure { return knownFigure(s.Rescans[reason]) }))
	}
	return metrics
}
