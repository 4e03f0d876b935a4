package ipmetrics

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/internal/listwatch"
)

var errNoNode = errors.New("no such Node")

// followNode keeps the pool equal to the Node's pod CIDRs until ctx ends.
func (c *Collector) followNode(ctx context.Context, log klog.Logger) {
	setCIDRs := func(cidrs []string) {
		c.update(func(s *state, _ time.Time) { s.setPool(nodePool(cidrs)) })
	}
	var exists bool
	var missing, failing trouble
	nodes := c.client.Nodes()
	listwatch.Run(ctx, listwatch.Source[*corev1.Node]{
		Clock:         c.clock,
		List:          listwatch.Lister(nodes.List),
		Watch:         nodes.Watch,
		FieldSelector: fields.OneTermEqualSelector("metadata.name", c.nodeName).String(),
		Matches:       func(node *corev1.Node) bool { return node.Name == c.nodeName },
	}, listwatch.Handler[*corev1.Node, []string]{
		Update: func(old []string, node *corev1.Node, _ bool) []string {
			exists = true
			cidrs := podCIDRs(node)
			if !slices.Equal(old, cidrs) {
				setCIDRs(cidrs)
			}
			return cidrs
		},
		Delete: func([]string, *corev1.Node) {
			exists = false
			setCIDRs(nil)
		},
		Listed: func() {
			if !exists {
				missing.report(log, errNoNode, "Capacity is unknown until the Node appears")
			}
		},
		Health: func(err error) {
			failing.report(log, err, "Cannot follow the Node; capacity stays as last seen")
			c.update(func(s *state, _ time.Time) { s.apiOutcome(err) })
		},
	})
}

func podCIDRs(node *corev1.Node) []string {
	if len(node.Spec.PodCIDRs) == 0 {
		return []string{node.Spec.PodCIDR}
	}
	return slices.Clone(node.Spec.PodCIDRs)
}

// followPods keeps the claims equal to those of the node's Pods until ctx ends.
func (c *Collector) followPods(ctx context.Context, log klog.Logger) {
	replace := func(old, cur pod) pod {
		c.update(func(s *state, now time.Time) { s.podChanged(old, cur, now) })
		return cur
	}
	var failing trouble
	pods := c.client.Pods(metav1.NamespaceAll)
	listwatch.Run(ctx, listwatch.Source[*corev1.Pod]{
		Clock:         c.clock,
		List:          listwatch.Lister(pods.List),
		Watch:         pods.Watch,
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", c.nodeName).String(),
		Matches:       func(p *corev1.Pod) bool { return p.Spec.NodeName == c.nodeName },
	}, listwatch.Handler[*corev1.Pod, pod]{
		Update: func(old pod, p *corev1.Pod, _ bool) pod { return replace(old, podOf(p)) },
		Delete: func(old pod, _ *corev1.Pod) { replace(old, pod{}) },
		Health: func(err error) {
			failing.report(log, err, "Cannot follow the node's Pods; leaks are unknown")
			c.update(func(s *state, now time.Time) {
				s.apiOutcome(err)
				s.claims.setHealthy(err == nil, now)
			})
		},
	})
}

func podOf(p *corev1.Pod) pod {
	if p.Spec.HostNetwork {
		return pod{}
	}
	ips := p.Status.PodIPs
	if len(ips) == 0 {
		ips = []corev1.PodIP{{IP: p.Status.PodIP}}
	}
	result := pod{live: p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed}
	for _, ip := range ips {
		if addr, err := netip.ParseAddr(ip.IP); err == nil {
			result.addrs = append(result.addrs, addr.Unmap())
		}
	}
	return result
}
