package ipmetrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/promreg"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

const (
	// surveyPeriod is how often a Set looks for changes to the configuration, and for new folders.
	surveyPeriod = 2 * time.Second
	// maxWatches bounds the folders that a Set watches; it polls any others. Each watch takes
	// an inotify instance, of which root has 128 by default for everything on the node.
	maxWatches = 16
)

// A Set follows every host-local network of a node, as the CNI configuration and the
// folders come, change and go. All networks share one watch of the Node and one of its
// Pods. It is a prometheus.Collector.
type Set struct {
	monitor   monitor
	host      Host
	poll      time.Duration
	dualStack bool

	// members holds the monitor's networks by folder. Only Run changes it, and with the
	// monitor's lock held, so Run can read it without.
	members map[string]*member

	descs   *descs
	healthy *prometheus.Desc
}

// A member is one network of a Set.
type member struct {
	network *network // guarded by the monitor's lock
	cache   metricCache

	// Only Run uses these.
	stop    context.CancelFunc
	watched bool
}

// NewSet returns a Set for the node whose files are at host. The configuration need not
// exist yet.
func NewSet(host Host, opts Options) (*Set, error) {
	if err := opts.validate(); err != nil {
		return nil, prefixed(err)
	}
	if len(opts.Ranges) > 0 || len(opts.RangeSets) > 0 {
		return nil, prefixed(errors.New("Options.Ranges or Options.RangeSets is set: a Set reads its ranges from the configuration"))
	}
	host, err := host.complete()
	if err != nil {
		return nil, prefixed(err)
	}
	s := &Set{
		host: host, poll: opts.Poll, dualStack: opts.DualStack,
		descs: newDescs(nil, "network"), healthy: prometheus.NewDesc(prefix+"healthy", healthyHelp, nil, nil),
	}
	s.monitor.init(&opts, true)
	return s, nil
}

// Run follows the networks, and the Node and Pods if the options ask for them, until ctx
// ends. It retries every failure. It returns an error only if it has run before, or if an
// informer refuses its handler or delivers the wrong type.
func (s *Set) Run(ctx context.Context) error { return s.monitor.run(ctx, s.followNetworks) }

func (s *Set) followNetworks(ctx context.Context) error {
	var followers sync.WaitGroup
	defer followers.Wait()
	var configErrors errlog.Limiter
	var found layout
	for log := klog.FromContext(ctx); ctx.Err() == nil; {
		began := s.monitor.clock.Now()
		var err error
		if found, err = survey(s.host, s.dualStack, found.networks); err != nil {
			configErrors.Error(log, began, err, "Cannot read all of the node's CNI configuration")
		} else {
			configErrors.Recovered(log, "The node's CNI configuration can be read again")
		}
		s.setMembers(found, err)
		s.startFollowers(ctx, found.networks, &followers)
		_ = clock.SleepUntil(ctx, s.monitor.clock, began.Add(cmp.Or(s.poll, surveyPeriod))) // fails only when ctx ends
	}
	return nil
}

// setMembers makes the networks equal to those found. One whose folder stays the same
// keeps its counters and timers.
func (s *Set) setMembers(found layout, configErr error) {
	before := s.members
	s.monitor.update(func(now time.Time) {
		s.members = make(map[string]*member, len(found.networks))
		s.monitor.networks, s.monitor.defined, s.monitor.configErr, s.monitor.bareErr = nil, true, configErr, nil
		if found.bare {
			s.monitor.bareErr = fmt.Errorf("pods have addresses, but %q has no CNI configuration: check Host.ConfDir and the mounts",
				filepath.Join(s.host.Root, s.host.ConfDir))
		}
		for _, def := range found.networks {
			m := before[def.Dir]
			if m == nil {
				m = &member{network: newNetwork(def, &s.monitor.cluster, now)}
			} else if !m.network.equal(&def) {
				m.network.define(def, now)
			}
			s.members[def.Dir], s.monitor.networks = m, append(s.monitor.networks, m.network)
		}
	})
	for dir, m := range before {
		if s.members[dir] == nil {
			m.stop()
		}
	}
}

// startFollowers starts to follow the folder of each new member.
func (s *Set) startFollowers(ctx context.Context, defs []definition, followers *sync.WaitGroup) {
	watches := 0
	for _, m := range s.members {
		if m.watched {
			watches++
		}
	}
	for _, def := range defs {
		m := s.members[def.Dir]
		if m.stop != nil {
			continue
		}
		opts := hostlocal.Options{Poll: s.poll}
		if m.watched = watches < maxWatches || def.role == rolePrimary; m.watched {
			watches++
		} else {
			opts.Poll = cmp.Or(s.poll, hostlocal.FallbackPoll)
		}
		log := klog.FromContext(ctx).WithValues("network", errlog.Text(def.label))
		log.V(1).Info("Following a network", "folder", errlog.Text(def.Dir))
		ctx, stop := context.WithCancel(klog.NewContext(ctx, log))
		m.stop = stop
		followers.Go(func() { _ = s.monitor.follow(ctx, m.network, def.Dir, opts) }) // only CheckFolder makes it fail
	}
}

// HasSynced reports whether the configuration and each network's folder have been read
// once, and so have the Node and the Pods if the options ask for them. It stays true.
func (s *Set) HasSynced() bool { return s.monitor.health.HasSynced() }

// Err is nil while the Set runs and its figures are current. Otherwise it says why not.
// It names each broken configuration file, while the other networks are still followed.
func (s *Set) Err() error { return s.monitor.err() }

// Snapshots returns the present figures of each network, or the last ones once Run has
// returned. The configured networks come first, in the order of [Discover].
// [Snapshot.Primary] marks the pods' own.
func (s *Set) Snapshots() (snapshots []Snapshot) {
	s.monitor.read(func(v view) {
		snapshots = make([]Snapshot, len(s.monitor.networks))
		for i, n := range s.monitor.networks {
			f, suspects := n.assess(v)
			snapshots[i] = f.snapshot(suspects)
		}
	})
	return snapshots
}

// Describe implements prometheus.Collector.
func (s *Set) Describe(ch chan<- *prometheus.Desc) {
	ch <- s.healthy
	sendAll(ch, s.descs.all)
}

// Collect implements prometheus.Collector. All its figures are of one instant.
func (s *Set) Collect(ch chan<- prometheus.Metric) {
	promreg.Send(ch, s.healthy, prometheus.GaugeValue, promreg.OneIf(s.Err() == nil))
	var all []figures
	var caches []*metricCache
	s.monitor.read(func(v view) {
		for _, m := range s.members {
			f, _ := m.network.assess(v)
			all, caches = append(all, f), append(caches, &m.cache)
		}
	})
	for i, cache := range caches {
		s.descs.collect(ch, &all[i], cache, all[i].network)
	}
}

// Netd returns the primary network's figures under the ten names of GKE's netd, for
// dashboards that were made for it. They are absent while no network is known to be primary.
func (s *Set) Netd() prometheus.Collector { return newNetd(s.primaryFigures) }

func (s *Set) primaryFigures() (f figures) {
	s.monitor.read(func(v view) {
		for _, n := range s.monitor.networks {
			if n.names[podNetwork] {
				f, _ = n.assess(v)
				return
			}
		}
	})
	return f
}
