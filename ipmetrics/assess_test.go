package ipmetrics

import (
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
)

// newGuessingCore is the core of a Collector with no ranges of its own, on a dual-stack Node.
func newGuessingCore() *core {
	c := newCoreOf(definition{Name: "pods", Sets: cniconf.NodeSets(), guessed: true})
	c.replaceNode("10.0.0.0/24", "fd00::/120")
	return c
}

func TestTheNodesCIDRsSayNothingOfAnotherNetwork(t *testing.T) {
	for name, test := range map[string]struct {
		files, markers []string
		foreign        bool
	}{
		"never used":            {},
		"a marker inside":       {markers: []string{"10.0.0.2"}},
		"a marker outside":      {markers: []string{"192.168.0.2"}, foreign: true},
		"a file outside":        {files: []string{"192.168.0.2"}, foreign: true},
		"files on either side":  {files: []string{"10.0.0.2", "192.168.0.2"}},
		"a file and its marker": {files: []string{"192.168.0.2"}, markers: []string{"192.168.0.2"}, foreign: true},
	} {
		c := newGuessingCore()
		for _, addr := range test.files {
			c.allocate(addr, netip.MustParseAddr(addr))
		}
		c.mark(test.markers...)
		s := c.after(time.Minute)
		equal(t, name+": the IPv6 capacity is known", s.IPv6.capacity.known, !test.foreign)
		if test.foreign {
			equal(t, name+": outside, faults", []uint64{s.IPv4.Outside, faults(s)}, []uint64{0, 0})
		}
	}
}

func TestDualStackHoldsForAnotherNetworkToo(t *testing.T) {
	c := newGuessingCore()
	c.dualStack = true
	c.allocate("a", netip.MustParseAddr("192.168.0.2"))
	equal(t, "owners without IPv6", c.after(time.Minute).IPv6.OwnersWithout, 1)
}

func TestANewNodeDatesOnlyTheRangesThatComeFromIt(t *testing.T) {
	for name, test := range map[string]struct {
		def   definition
		known bool
	}{
		"the Node's":      {definition{Sets: cniconf.NodeSets(), role: roleSecondary}, true},
		"configured ones": {definition{Sets: setsOf("10.0.0.0/24"), role: rolePrimary}, false},
		"guessed ones":    {definition{Sets: cniconf.NodeSets(), guessed: true}, false},
	} {
		c := newCoreOf(test.def)
		c.mark("192.168.0.2")
		c.after(time.Hour)
		c.replaceNode("10.0.0.0/24")
		equal(t, name+" give a capacity after an old allocation outside them", c.snapshot().IPv4.capacity.known, test.known)
	}
}

func TestFreeIsKnownAgainOnceTheFolderAndThePodsAgree(t *testing.T) {
	for name, agree := range map[string]func(*core, *pod){
		"a file":           func(c *core, _ *pod) { c.allocate("b", netip.MustParseAddr("10.0.0.3")) },
		"a marker":         func(c *core, _ *pod) { c.mark("10.0.0.3") },
		"the pod goes":     func(c *core, p *pod) { c.replacePod(p, nil) },
		"the pod finishes": func(c *core, p *pod) { c.replacePod(p, podOf(newPod("a", corev1.PodSucceeded, "10.0.0.2"))) },
	} {
		for _, c := range []*core{newGuessingCore(), newCore(t, Options{Ranges: subnets("10.0.0.0/24")})} {
			running := runningPod("10.0.0.2", "fd00::2")
			c.replacePod(nil, running)
			for _, passing := range []*pod{podOf(newPod("b", corev1.PodPending)), podOf(newPod("c", corev1.PodFailed, "10.0.0.9")), runningPod("10.0.0.9")} {
				c.replacePod(nil, passing)
				c.replacePod(passing, nil)
				wantUnknown(t, "free in an unused folder", c.snapshot().IPv4.Free)
			}
			agree(c, running)
			equal(t, "free is known after "+name, c.snapshot().IPv4.free.known, true)
		}
	}
}
