package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/ipmetrics"
)

const discoveryPeriod = 2 * time.Second

// An exporter keeps one collector in its registry for each network.
type exporter struct {
	dataDir  string
	ranges   map[string][]ipmetrics.Range // by network
	registry *prometheus.Registry
	running  map[string]func() // stops a network's collector
}

// check finds wrong flags before anything is served.
func (e *exporter) check() error {
	networks, err := ipmetrics.Networks(e.dataDir)
	if err != nil {
		return fmt.Errorf("-data-dir: %w", err)
	}
	for network := range e.ranges {
		// A new node has no network until its first pod starts.
		if len(networks) > 0 && !slices.Contains(networks, network) {
			return fmt.Errorf("-subnet: no network %q among %q", network, networks)
		}
		if _, err := e.newCollector(network); err != nil {
			return fmt.Errorf("-subnet for %q: %w", network, err)
		}
	}
	return nil
}

func (e *exporter) newCollector(network string) (*ipmetrics.Collector, error) {
	return ipmetrics.New(filepath.Join(e.dataDir, network), ipmetrics.Options{Ranges: e.ranges[network]})
}

// discover starts and stops collectors as networks come and go, until ctx ends.
func (e *exporter) discover(ctx context.Context, group *errgroup.Group) error {
	for ctx.Err() == nil {
		networks, err := ipmetrics.Networks(e.dataDir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for network, stop := range e.running {
			if !slices.Contains(networks, network) {
				stop()
				delete(e.running, network)
			}
		}
		for _, network := range networks {
			if err := e.start(ctx, group, network); err != nil {
				return err
			}
		}
		_ = clock.Sleep(ctx, clock.Real{}, discoveryPeriod) // fails only when ctx ends
	}
	return nil
}

// start runs a network's collector, unless it runs already.
func (e *exporter) start(ctx context.Context, group *errgroup.Group, network string) error {
	if e.running[network] != nil {
		return nil
	}
	collector, err := e.newCollector(network)
	if err != nil {
		return err
	}
	if err := e.registry.Register(collector); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	group.Go(func() error { return collector.Run(ctx) })
	e.running[network] = func() {
		e.registry.Unregister(collector)
		cancel()
	}
	fmt.Printf("following %q\n", network)
	return nil
}
