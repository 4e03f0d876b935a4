package ipmetrics

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/promreg"
	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// A Collector follows one network's folder. It is a prometheus.Collector.
type Collector struct {
	monitor monitor
	network *network // guarded by the monitor's lock
	dir     string
	poll    time.Duration

	descs   *descs
	healthy *prometheus.Desc
	cache   metricCache
}

// New returns a Collector for one network's folder, such as /var/lib/cni/networks/cbr0.
// The folder need not exist yet. New reads no CNI configuration, so unless the options
// give ranges it assumes the Node's pod CIDRs. [NewSet] assumes nothing.
func New(dir string, opts Options) (*Collector, error) {
	if err := opts.validate(); err != nil {
		return nil, prefixed(err)
	}
	sets, err := opts.rangeSets()
	if err != nil {
		return nil, prefixed(err)
	}
	if dir == "" {
		return nil, prefixed(errors.New("dir is empty: it must name a network's folder"))
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, prefixed(err)
	}
	if err := hostlocal.CheckFolder(dir); err != nil {
		return nil, prefixed(err)
	}

	def := definition{Name: filepath.Base(dir), Dir: dir, Sets: sets, label: labelOf(filepath.Base(dir)), dualStack: opts.DualStack}
	labels := prometheus.Labels{"network": def.label}
	c := &Collector{dir: dir, poll: opts.Poll, descs: newDescs(labels), healthy: prometheus.NewDesc(prefix+"healthy", healthyHelp, nil, labels)}
	c.monitor.init(&opts, len(sets) == 0)
	if c.monitor.nodes != nil {
		def.Sets, def.guessed = cniconf.NodeSets(), true
	}
	c.network = newNetwork(def, &c.monitor.cluster, c.monitor.clock.Now())
	c.monitor.networks, c.monitor.defined = []*network{c.network}, true
	return c, nil
}

// labelOf makes a folder's name fit to be a label's value.
func labelOf(name string) string { return strings.ToValidUTF8(name, "\ufffd") }

// Run follows the folder, and the Node and Pods if the options ask for them, until ctx
// ends. It retries every failure. It returns an error only if it has run before, if the
// folder turns out to hold networks, or if an informer refuses its handler or delivers
// the wrong type.
func (c *Collector) Run(ctx context.Context) error {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("network", errlog.Text(filepath.Base(c.dir))))
	return c.monitor.run(ctx, func(ctx context.Context) error {
		return c.monitor.follow(ctx, c.network, c.dir, hostlocal.Options{Poll: c.poll, CheckFolder: true})
	})
}

// HasSynced reports whether the folder has been read once, and so have the Node and the
// Pods if the options ask for them. It stays true.
func (c *Collector) HasSynced() bool { return c.monitor.health.HasSynced() }

// Err is nil while the Collector runs and its figures are current. Otherwise it says why not.
func (c *Collector) Err() error { return c.monitor.err() }

// Snapshot returns the present figures, or the last ones once Run has returned.
func (c *Collector) Snapshot() (s Snapshot) {
	c.monitor.read(func(v view) {
		f, suspects := c.network.assess(v)
		s = f.snapshot(suspects)
	})
	return s
}

func (c *Collector) figures() (f figures) {
	c.monitor.read(func(v view) { f, _ = c.network.assess(v) })
	return f
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	ch <- c.healthy
	sendAll(ch, c.descs.all)
}

// Collect implements prometheus.Collector. All its figures are of one instant.
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	promreg.Send(ch, c.healthy, prometheus.GaugeValue, promreg.OneIf(c.Err() == nil))
	c.descs.collect(ch, new(c.figures()), &c.cache)
}

// Netd returns the same figures under the ten names of GKE's netd, for dashboards that
// were made for it. They have no labels, so a registry takes those of one network only.
func (c *Collector) Netd() prometheus.Collector { return newNetd(c.figures) }
