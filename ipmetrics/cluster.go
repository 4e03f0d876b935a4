package ipmetrics

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A cluster holds what the API server has told us of the node. All networks share one.
type cluster struct {
	connected bool // we have a client or an informer
	apiErrors uint64
	node      nodeInfo

	pods      map[*pod]struct{}
	byAddr    map[netip.Addr][]claim
	awaiting  map[*pod]struct{} // live pods that may hold an address which they have not reported
	addressed int               // live pods with an address in their status

	podsListed  bool      // the first list is complete
	podsFailing bool      // the last news of their watch was a failure
	podsTrusted time.Time // when the watch will have caught up after its last failure
}

// A nodeInfo is what matters here of the Node. The zero nodeInfo is a missing Node.
type nodeInfo struct {
	exists   bool
	created  time.Time
	podCIDRs []netip.Prefix
}

// A claim is a pod's report of an address, seen from the address.
type claim struct {
	pod     *pod
	network string
}

// A view says which sources can be believed at one moment.
type view struct {
	now                      time.Time
	running                  bool
	nodeCurrent, podsCurrent bool
}

func newCluster(connected bool) cluster {
	return cluster{connected: connected, pods: map[*pod]struct{}{}, byAddr: map[netip.Addr][]claim{}, awaiting: map[*pod]struct{}{}}
}

func nodeInfoOf(node *corev1.Node) nodeInfo {
	info := nodeInfo{exists: true, created: node.CreationTimestamp.Time}
	cidrs := node.Spec.PodCIDRs
	if len(cidrs) == 0 {
		cidrs = []string{node.Spec.PodCIDR}
	}
	for _, cidr := range cidrs {
		if subnet, err := netip.ParsePrefix(cidr); err == nil {
			info.podCIDRs = append(info.podCIDRs, subnet.Masked())
		}
	}
	return info
}

func (n nodeInfo) equal(other nodeInfo) bool {
	return n.exists == other.exists && n.created.Equal(other.created) && slices.Equal(n.podCIDRs, other.podCIDRs)
}

// replacePod takes a pod's new version. Either may be nil.
func (c *cluster) replacePod(old, cur *pod) {
	if old != nil {
		c.removePod(old)
	}
	if cur != nil {
		c.addPod(cur)
	}
}

func (c *cluster) addPod(p *pod) {
	c.pods[p] = struct{}{}
	for _, r := range p.reports {
		c.byAddr[r.addr] = append(c.byAddr[r.addr], claim{p, r.network})
	}
	if p.live && (p.awaitsPrimary || p.awaitsSecondary) {
		c.awaiting[p] = struct{}{}
	}
	if p.live && !p.awaitsPrimary {
		c.addressed++
	}
}

func (c *cluster) removePod(p *pod) {
	delete(c.pods, p)
	delete(c.awaiting, p)
	for _, r := range p.reports {
		if others := slices.DeleteFunc(c.byAddr[r.addr], func(c claim) bool { return c.pod == p }); len(others) > 0 {
			c.byAddr[r.addr] = others
		} else {
			delete(c.byAddr, r.addr)
		}
	}
	if p.live && !p.awaitsPrimary {
		c.addressed--
	}
}

// setPodsHealth takes news of the pods' watch, and reports whether it means that the
// first list is complete.
func (c *cluster) setPodsHealth(healthy bool, now time.Time) (firstList bool) {
	firstList = healthy && !c.podsListed
	if healthy && c.podsListed && c.podsFailing {
		// A watch that has just resumed still has the changes of the outage to deliver.
		c.podsTrusted = now.Add(settleTime)
	}
	c.podsListed, c.podsFailing = c.podsListed || healthy, !healthy
	return firstList
}

// trustsPods reports whether the pods are current. To stale ones, every new pod's address
// would look like a leak.
func (c *cluster) trustsPods(v view) bool {
	return v.podsCurrent && c.podsListed && !c.podsFailing && !v.now.Before(c.podsTrusted)
}
