package ipmetrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/feed"
	"github.com/nodekit/nodekit/internal/health"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// A monitor connects the sources to the core. A Collector is a monitor with one network,
// and a Set is one whose networks change.
//
// mu guards the fields below it, and everything in the networks. It is never held during
// I/O, logging or a call of the user's clock or informers.
type monitor struct {
	clock       clock.Clock
	nodeName    string
	nodes, pods *feed.Feed // nil if not followed
	newWatcher  func() (*fsnotify.Watcher, error)
	health      health.State

	log                   klog.Logger // set by run, before the feeds start
	nodeErrors, podErrors errlog.Limiter

	mu        sync.Mutex
	cluster   cluster
	networks  []*network
	defined   bool  // networks has been filled in once
	configErr error // why some networks may be missing or lack their ranges
	bareErr   error // set if the node shows no network at all, which is a problem once pods have addresses
	lastView  view  // how things stood when run was told to stop
	stopped   bool
}

func (m *monitor) init(opts *Options, readsNode bool) {
	m.clock, m.nodeName = cmp.Or[clock.Clock](opts.Clock, clock.Real{}), opts.NodeName
	m.newWatcher = fsnotify.NewWatcher
	m.cluster = newCluster(opts.NodeName != "")
	if readsNode && (opts.Nodes != nil || opts.Client != nil) {
		m.nodes = m.newNodeFeed(opts)
	}
	if opts.Pods != nil || opts.DetectLeaks {
		m.pods = m.newPodFeed(opts)
	}
}

func (m *monitor) newNodeFeed(opts *Options) *feed.Feed {
	source := feed.Node(m.nodeName, m.clock)
	if source.Informer = opts.Nodes; opts.Nodes == nil {
		client := opts.Client.Nodes()
		source.Client, source.List = client, feed.Lister(client.List)
	}
	return feed.New(source, feed.Handler[*corev1.Node, nodeInfo]{
		Update: func(old nodeInfo, node *corev1.Node, _ bool) nodeInfo { return m.replaceNode(old, nodeInfoOf(node)) },
		Delete: func(old nodeInfo, _ *corev1.Node) { m.replaceNode(old, nodeInfo{}) },
		Health: m.nodeHealthChanged,
	})
}

func (m *monitor) newPodFeed(opts *Options) *feed.Feed {
	source := feed.Pods(m.nodeName, m.clock)
	if source.Informer = opts.Pods; opts.Pods == nil {
		client := opts.Client.Pods(metav1.NamespaceAll)
		source.Client, source.List = client, feed.Lister(client.List)
	}
	return feed.New(source, feed.Handler[*corev1.Pod, *pod]{
		Update: func(old *pod, p *corev1.Pod, _ bool) *pod { return m.replacePod(old, podOf(p)) },
		Delete: func(old *pod, _ *corev1.Pod) { m.replacePod(old, nil) },
		Health: m.podsHealthChanged,
	})
}

// run runs the feeds beside followFolders, until ctx ends or one of them fails.
func (m *monitor) run(ctx context.Context, followFolders func(context.Context) error) error {
	if err := m.health.Start(); err != nil {
		return prefixed(err)
	}
	defer m.health.Stop()
	m.log = klog.FromContext(ctx)

	// The feeds outlast the folders, so that stop can see how well they were.
	feedCtx, stopFeeds := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stopFolders := context.WithCancel(ctx)
	defer stopFolders()
	var feeds errgroup.Group
	for _, f := range []*feed.Feed{m.nodes, m.pods} {
		if f != nil {
			feeds.Go(func() error {
				defer stopFolders()
				err := f.Run(feedCtx)
				if ctx.Err() != nil {
					return nil // an informer that ran on the same context may refuse our handler
				}
				return err
			})
		}
	}
	err := followFolders(ctx)
	m.stop()
	stopFeeds()
	return prefixed(errors.Join(err, feeds.Wait()))
}

// stop freezes the figures.
func (m *monitor) stop() {
	last := m.currentView()
	last.running = false
	m.update(func(now time.Time) {
		m.lastView, m.stopped = last, true
		for _, n := range m.networks {
			n.stop(now)
		}
	})
}

// follow feeds a network with the changes of its folder until ctx ends.
func (m *monitor) follow(ctx context.Context, n *network, dir string, opts hostlocal.Options) error {
	opts.Clock, opts.NewWatcher = m.clock, m.newWatcher
	return hostlocal.Follow(ctx, dir, opts, func(update hostlocal.Update) {
		m.update(func(now time.Time) { n.folderChanged(update, now) })
	})
}

// update makes one change to the core.
func (m *monitor) update(change func(now time.Time)) {
	now := m.clock.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	change(now)
	if !m.health.HasSynced() && m.defined && (m.nodes == nil || m.nodes.HasSynced()) && (m.pods == nil || m.pods.HasSynced()) &&
		!slices.ContainsFunc(m.networks, func(n *network) bool { return !n.folder.Synced }) {
		m.health.MarkSynced()
	}
}

func (m *monitor) replaceNode(old, cur nodeInfo) nodeInfo {
	if !cur.equal(old) {
		m.update(func(now time.Time) {
			m.cluster.node = cur
			for _, n := range m.networks {
				n.define(n.definition, now)
			}
		})
	}
	return cur
}

// replacePod returns the version that the cluster now holds.
func (m *monitor) replacePod(old, cur *pod) *pod {
	if cur.equal(old) {
		return old
	}
	m.update(func(now time.Time) {
		m.cluster.replacePod(old, cur)
		for _, n := range m.networks {
			n.podChanged(old, cur, now)
		}
	})
	return cur
}

func (m *monitor) nodeHealthChanged(err error) {
	m.update(func(time.Time) {
		if err != nil {
			m.cluster.apiErrors++
		} else {
			err = m.missingNode()
		}
	})
	if err != nil {
		m.nodeErrors.Error(m.log, m.clock.Now(), err, "Cannot follow the Node; ranges that come from it are unknown")
	} else {
		m.nodeErrors.Recovered(m.log, "The Node is followed again")
	}
}

func (m *monitor) podsHealthChanged(err error) {
	m.update(func(now time.Time) {
		if err != nil {
			m.cluster.apiErrors++
		}
		if m.cluster.setPodsHealth(err == nil, now) {
			for _, n := range m.networks {
				n.restartLeaks(now)
			}
		}
	})
	if err != nil {
		m.podErrors.Error(m.log, m.clock.Now(), err, "Cannot follow the node's Pods; leaks are unknown")
	} else {
		m.podErrors.Recovered(m.log, "The node's Pods are followed again")
	}
}

// missingNode returns an error if a network needs the Node, and there is none. The caller holds mu.
func (m *monitor) missingNode() error {
	if m.nodes == nil || !m.nodes.HasSynced() || m.cluster.node.exists ||
		!slices.ContainsFunc(m.networks, func(n *network) bool { return n.fromNode }) {
		return nil
	}
	return fmt.Errorf("no such Node: %s", m.nodeName)
}

// feedErrs may call the user's informers, so the caller must not hold mu.
func (m *monitor) feedErrs() (nodes, pods error) {
	if m.nodes != nil {
		nodes = m.nodes.Err()
	}
	if m.pods != nil {
		pods = m.pods.Err()
	}
	return nodes, pods
}

func (m *monitor) currentView() view {
	nodesErr, podsErr := m.feedErrs()
	return view{now: m.clock.Now(), running: m.health.Running(), nodeCurrent: nodesErr == nil, podsCurrent: podsErr == nil}
}

// read calls f with the lock held.
func (m *monitor) read(f func(view)) {
	v := m.currentView()
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		v = m.lastView
	}
	f(v)
}

func (m *monitor) err() error {
	nodesErr, podsErr := m.feedErrs()
	// Run has begun, but a feed's goroutine may not have. That is "not synced".
	problems := slices.DeleteFunc([]error{nodesErr, podsErr}, func(err error) bool { return errors.Is(err, health.ErrNotStarted) && !m.health.HasSynced() })
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return prefixed(health.ErrStopped)
	}
	problems = append(problems, m.configErr, m.missingNode())
	if m.cluster.addressed > 0 {
		problems = append(problems, m.bareErr)
	}
	for _, n := range m.networks {
		problems = append(problems, n.problem())
	}
	return prefixed(m.health.Err(errors.Join(problems...)))
}
