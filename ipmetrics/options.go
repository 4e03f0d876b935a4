package ipmetrics

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
)

// Client is the part of a clientset's CoreV1() that is listed and watched.
type Client interface {
	Nodes() corev1client.NodeInterface
	Pods(namespace string) corev1client.PodInterface
}

// An Informer is a shared informer of client-go or controller-runtime, or a
// nodekit.Watch. The caller runs it. If it has a method Err() error, the figures that
// depend on it are unknown while that returns an error.
type Informer interface {
	AddEventHandlerWithOptions(cache.ResourceEventHandler, cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error)
	RemoveEventHandler(cache.ResourceEventHandlerRegistration) error
}

// Options configures a Collector or a Set. The zero value needs no cluster, and gives
// every figure that needs neither the Node nor its Pods.
type Options struct {
	// Clock is the source of time. Only a pause of the process is measured in real time, so
	// that a step of a fake clock is not taken for one. Default: the real one.
	Clock clock.Clock

	// NodeName names this node. It needs Client, Nodes or Pods, and they need it.
	NodeName string
	// Client watches the Node, whose pod CIDRs are the ranges of some networks.
	// Default: none.
	Client Client
	// DetectLeaks makes Client watch the node's Pods too, and compares them with the
	// files. Default: off, unless Pods is set.
	DetectLeaks bool
	// Nodes and Pods are the caller's informers, each in place of a watch through Client.
	// They may hold the objects of other nodes too. Default: none.
	Nodes, Pods Informer

	// RangeSets gives a Collector its ranges, and the Node is not read. As in host-local,
	// a pod takes one address from each set. A Set reads the ranges from the configuration,
	// and refuses these. Default: the Node's pod CIDRs.
	RangeSets [][]Range
	// Ranges is short for RangeSets with one set for each family. Set at most one of the two.
	Ranges []Range
	// DualStack expects every owner to hold both families, even where no range says so.
	// A Set does not apply it to secondary networks. Default: only with ranges of both.
	DualStack bool

	// Poll scans at this period instead of watching, as testing/synctest needs. Reuse is
	// then timed to within two periods, and an address that comes and goes between two scans
	// is not seen. A Set also reads the configuration at this period. Default: watch the
	// folders, and read the configuration every 2 seconds.
	Poll time.Duration
}

func (o *Options) validate() error {
	hasCluster := o.Client != nil || o.Nodes != nil || o.Pods != nil
	switch {
	case o.Poll < 0:
		return fmt.Errorf("Options.Poll is %v: it must not be negative", o.Poll)
	case o.DetectLeaks && o.Client == nil && o.Pods == nil:
		return errors.New("Options.Client is nil: DetectLeaks needs it, or Options.Pods")
	case !hasCluster && o.NodeName != "":
		return errors.New("Options.Client is nil: NodeName needs it, or Options.Nodes or Options.Pods")
	case !hasCluster:
		return nil
	case o.NodeName == "":
		return errors.New("Options.NodeName is empty: Client, Nodes and Pods need it")
	}
	if faults := validation.IsDNS1123Subdomain(o.NodeName); len(faults) > 0 {
		return fmt.Errorf("Options.NodeName is %q: %s", o.NodeName, strings.Join(faults, "; "))
	}
	return nil
}

// rangeSets checks RangeSets or Ranges, and returns them as a configuration would have them.
func (o *Options) rangeSets() (sets [][]cniconf.Template, err error) {
	if len(o.Ranges) > 0 && len(o.RangeSets) > 0 {
		return nil, errors.New("Options.Ranges and Options.RangeSets are both set: set one")
	}
	var checker cniconf.Checker
	var byFamily [2][]cniconf.Template
	for i, r := range o.Ranges {
		if err := checker.Range(cniconf.Range(r)); err != nil {
			return nil, fmt.Errorf("Options.Ranges[%d]: %w", i, err)
		}
		set := &byFamily[familyOf(r.Subnet.Addr())]
		*set = append(*set, cniconf.Template{Range: cniconf.Range(r)})
	}
	for i, given := range o.RangeSets {
		ranges, set := make([]cniconf.Range, len(given)), make([]cniconf.Template, len(given))
		for j, r := range given {
			ranges[j], set[j].Range = cniconf.Range(r), cniconf.Range(r)
		}
		if err := checker.Set(ranges); err != nil {
			return nil, fmt.Errorf("Options.RangeSets[%d]: %w", i, err)
		}
		sets = append(sets, set)
	}
	return slices.DeleteFunc(append(sets, byFamily[:]...), func(set []cniconf.Template) bool { return len(set) == 0 }), nil
}
