package ipmetrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
)

// A Collector follows one network's folder. It is a prometheus.Collector.
type Collector struct {
	dir, network string
	clock        clock.Clock
	poll         time.Duration
	client       Client
	nodeName     string
	readsNode    bool
	readsPods    bool
	newWatcher   func() (*fsnotify.Watcher, error)
	metrics      []metric
	started      atomic.Bool

	mu    sync.Mutex
	state state
}

// New returns a Collector for one network's folder, such as
// /var/lib/cni/networks/kindnet. The folder need not exist yet.
func New(dir string, opts Options) (*Collector, error) {
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("ipmetrics: %w", err)
	}
	ranges, err := newPool(opts.Ranges)
	if err != nil {
		return nil, fmt.Errorf("ipmetrics: %w", err)
	}
	if dir == "" {
		return nil, errors.New("ipmetrics: dir is empty: it must name a network's folder")
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, fmt.Errorf("ipmetrics: %w", err)
	}
	if err := checkFolder(dir); err != nil {
		return nil, err
	}
	network := strings.ToValidUTF8(filepath.Base(dir), "\ufffd")
	return &Collector{
		dir:        dir,
		network:    network,
		clock:      cmp.Or[clock.Clock](opts.Clock, clock.Real{}),
		poll:       opts.Poll,
		client:     opts.Client,
		nodeName:   opts.NodeName,
		readsNode:  opts.Client != nil && len(opts.Ranges) == 0,
		readsPods:  opts.DetectLeaks,
		newWatcher: fsnotify.NewWatcher,
		metrics:    networkMetrics(network),
		state:      newState(ranges, opts.DualStack),
	}, nil
}

// Run follows the folder, and the Node and Pods if the options ask for them, until
// ctx ends. It retries every failure, and returns an error only if it has run
// before or the folder turns out to hold networks. The last figures stay.
func (c *Collector) Run(ctx context.Context) error {
	if c.started.Swap(true) {
		return errors.New("ipmetrics: Run was called twice")
	}
	defer c.update((*state).stopped)
	var cluster sync.WaitGroup
	defer cluster.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	log := klog.FromContext(ctx).WithValues("network", c.network)
	folder := follower{Collector: c, log: log}
	return folder.run(ctx, func() {
		log := log.WithValues("node", c.nodeName)
		if c.readsNode {
			cluster.Go(func() { c.followNode(ctx, log) })
		}
		if c.readsPods {
			cluster.Go(func() { c.followPods(ctx, log) })
		}
	})
}

// Snapshot returns the present figures. It does no I/O.
func (c *Collector) Snapshot() Snapshot {
	now := c.clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	snapshot := c.state.snapshot(now)
	snapshot.Network = c.network
	return snapshot
}

func (c *Collector) update(change func(s *state, now time.Time)) {
	now := c.clock.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state, now)
}
