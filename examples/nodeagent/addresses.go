package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/ipmetrics"
)

const (
	fewFreePercent = 10
	// blindGrace is how long PodIPPressure keeps its status while the figures cannot be
	// read. It covers the agent's start and its stop.
	blindGrace = 30 * time.Second
)

// addresses follows the node's networks, or the one that -ipam-dir names.
type addresses struct {
	addressPart
	primary func() (snapshot ipmetrics.Snapshot, found bool) // of the pods' own network
}

type addressPart interface {
	prometheus.Collector
	Run(context.Context) error
	Err() error
}

func newAddresses(host ipmetrics.Host, ipamDir string, opts ipmetrics.Options) (addresses, error) {
	if ipamDir != "" {
		collector, err := ipmetrics.New(ipamDir, opts)
		return addresses{collector, func() (ipmetrics.Snapshot, bool) { return collector.Snapshot(), true }}, err
	}
	set, err := ipmetrics.NewSet(host, opts)
	return addresses{set, func() (ipmetrics.Snapshot, bool) {
		all := set.Snapshots()
		if i := slices.IndexFunc(all, func(s ipmetrics.Snapshot) bool { return s.Primary }); i >= 0 {
			return all[i], true
		}
		return ipmetrics.Snapshot{}, false
	}}, err
}

func (a addresses) pressureCheck() condition.Check {
	return condition.Check{Type: "PodIPPressure", Reason: "FewAddresses", Probe: a.probe, Every: time.Second, Timeout: 2 * blindGrace}
}

// probe gives the verdict. If there is none because the part is not well, it waits for one.
func (a addresses) probe(ctx context.Context) (verdict error) {
	_ = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, blindGrace, true, func(context.Context) (bool, error) {
		before := a.Err()
		verdict = pressure(a.primary())
		if problem := cmp.Or(before, a.Err()); problem != nil && errors.Is(verdict, condition.ErrUnknown) {
			verdict = fmt.Errorf("%w: %w", condition.ErrUnknown, problem)
			return false, nil
		}
		return true, nil
	}) // at the timeout, the last verdict stands
	return verdict
}

// pressure returns nil if the pods' network has enough addresses.
func pressure(network ipmetrics.Snapshot, found bool) error {
	unknown := func(why string) error { return fmt.Errorf("%w: %s", condition.ErrUnknown, why) }
	if !found {
		return unknown("the pods' network does not use host-local, or is not configured yet")
	}
	if !network.FolderPresent {
		return unknown("host-local has no folder for the network " + network.Network)
	}
	var doubt error
	measured := false
	for i, usage := range []ipmetrics.Usage{network.IPv4, network.IPv6} {
		family := []string{"IPv4", "IPv6"}[i]
		capacity, hasRange := usage.Capacity()
		switch free, known := usage.Free(); {
		case known && free <= capacity/(100/fewFreePercent):
			return fmt.Errorf("%d of %d %s addresses are free", free, capacity, family)
		case known:
			measured = true
		case usage.Outside > 0:
			doubt = unknown("host-local gives out " + family + " addresses outside the known ranges")
		case hasRange:
			doubt = unknown("the pods' " + family + " addresses are not in host-local's folder")
		}
	}
	if !measured && doubt == nil {
		return unknown("the network " + network.Network + " has no known ranges")
	}
	return doubt
}
