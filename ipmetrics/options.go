package ipmetrics

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodekit/nodekit/clock"
)

// Client is the part of a clientset's CoreV1() that a Collector lists and watches.
type Client interface {
	Nodes() corev1client.NodeInterface
	Pods(namespace string) corev1client.PodInterface
}

// Options configures a Collector. The zero value needs no cluster, and gives
// every figure but capacity and leaks.
type Options struct {
	// Clock is the source of time. Default: the real one.
	Clock clock.Clock
	// Client and NodeName give capacity from the Node's pod CIDRs. Set both or
	// neither. Default: neither.
	Client   Client
	NodeName string
	// Ranges gives capacity instead, and the Node is not read. Default: none.
	Ranges []Range
	// DualStack expects every owner to hold both families even where no range says
	// so. Default: only if there are ranges of both.
	DualStack bool
	// DetectLeaks compares the files with the node's Pods. It needs Client.
	// Default: off.
	DetectLeaks bool
	// Poll rescans at this period instead of watching, as testing/synctest needs.
	// Reuse is then timed to within the period, and an address that comes and goes
	// between two scans is not seen. Default: watch.
	Poll time.Duration
}

func (o *Options) validate() error {
	switch {
	case o.Poll < 0:
		return fmt.Errorf("Options.Poll is %v: it must not be negative", o.Poll)
	case o.Client == nil && o.DetectLeaks:
		return errors.New("Options.Client is nil: DetectLeaks needs it")
	case o.Client == nil && o.NodeName != "":
		return errors.New("Options.Client is nil: NodeName needs it")
	case o.Client == nil:
		return nil
	case o.NodeName == "":
		return errors.New("Options.NodeName is empty: Client needs it")
	}
	if faults := validation.IsDNS1123Subdomain(o.NodeName); len(faults) > 0 {
		return fmt.Errorf("Options.NodeName is %q: %s", o.NodeName, strings.Join(faults, "; "))
	}
	return nil
}
