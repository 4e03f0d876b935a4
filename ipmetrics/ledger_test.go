package ipmetrics

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
)

func TestWhatIsThereAtTheStartIsUsedButNoAllocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2", "fd00::2")
		f.allocate("windows", "10.0.0.3", "fd00__3")
		f.write("lock", "")
		f.write("last_reserved_ip.0", "10.0.0.3")
		f.write("notes.txt", "10.0.0.9")
		f.poll(Options{})
		equal(t, "IPv6", f.Snapshot().IPv6, Usage{Used: 2})

		f.allocate("b", "10.0.0.4")
		f.remove("10.0.0.2", "fd00::2")
		s := f.after(time.Minute)
		equal(t, "IPv4", s.IPv4, Usage{Used: 2, Allocations: 1, Releases: 1})
		equal(t, "IPv6", s.IPv6, Usage{Used: 1, Releases: 1})
		equal(t, "dual-stack owners", s.DualStackOwners, 1)
		f.wantLogs()
	})
}

func TestTheOwnerIsIDAndInterfaceTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.write("10.0.0.2", "a\r\neth0")
		f.write("10.0.0.3", "a\r\nnet1")
		f.write("10.0.0.4", "old")
		f.write("fd00::4", "old")
		f.poll(Options{})
		s := f.after(time.Minute)
		equal(t, "faults, dual-stack owners", []uint64{faults(s), s.DualStackOwners}, []uint64{0, 1})
	})
}

func TestFaultsCountOnlyAfterTheSettlingTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.write("10.0.0.2", "")
		f.write("10.0.0.3", "")
		f.allocate("greedy", "10.0.0.4", "10.0.0.5", "10.0.0.6", "fd00::4")
		f.allocate("half", "10.0.0.7")
		f.poll(Options{DualStack: true})
		equal(t, "early faults", faults(f.after(settleTime-time.Second)), 0)
		s := f.after(time.Second)
		equal(t, "IPv4", s.IPv4, Usage{Used: 6, Ownerless: 2, Surplus: 2})
		equal(t, "IPv6", s.IPv6, Usage{Used: 1, OwnersWithout: 1})
	})
}

func TestHealthyChurnShowsNoFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.poll(Options{DualStack: true})
		for i := range 3 {
			id := fmt.Sprint("pod-", i)
			for _, step := range []func(){
				func() { f.write("10.0.0.2", "") },
				func() { f.allocate(id, "10.0.0.2") },
				func() { f.write("fd00::2", "") },
				func() { f.allocate(id, "fd00::2"); f.after(time.Minute) },
				func() { f.remove("10.0.0.2") }, // leaves an old file with one family
				func() { f.remove("fd00::2") },
			} {
				step()
				equal(t, "faults", faults(f.after(4*time.Second)), 0)
			}
		}
		equal(t, "allocations", f.Snapshot().IPv6.Allocations, 3)
	})
}

func TestAStateThatOnePollCaughtIsNoFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.write("10.0.0.2", "")
		f.poll(Options{Poll: time.Minute})
		equal(t, "before the second poll", f.after(59*time.Second).IPv4.Ownerless, 0)
		equal(t, "after it", f.after(time.Second).IPv4.Ownerless, 1)
	})
}

func TestOneFamilyIsAFaultOnlyOnADualStackNetwork(t *testing.T) {
	for name, test := range map[string]struct {
		opts Options
		want uint64
	}{
		"no ranges":        {Options{}, 0},
		"one family":       {Options{Ranges: subnets("10.0.0.0/24")}, 0},
		"both families":    {Options{Ranges: subnets("10.0.0.0/24", "fd00::/64")}, 1},
		"the Node's CIDRs": {newAPI(newNode("10.0.0.0/24", "fd00::/64")).options(), 1},
		"another network":  {newAPI(newNode("10.9.0.0/24", "fd09::/64")).options(), 0},
		"DualStack":        {Options{DualStack: true}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				f.allocate("a", "10.0.0.2")
				f.poll(test.opts)
				equal(t, "owners without IPv6", f.after(time.Minute).IPv6.OwnersWithout, test.want)
			})
		})
	}
}

func TestAnOwnerThatKeepsGainingAddressesShowsItsFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.allocate("a", "10.0.0.2")
		f.poll(Options{DualStack: true})
		var s Snapshot
		for i := range 10 {
			f.allocate("a", fmt.Sprint("10.0.0.", 3+i))
			s = f.after(6 * time.Second)
		}
		equal(t, "surplus", s.IPv4.Surplus, 9)
		equal(t, "owners without IPv6", s.IPv6.OwnersWithout, 1)
	})
}

func TestOwnersAreJudgedAgainWhenTheRangesChange(t *testing.T) {
	c := newCoreOf(definition{Sets: cniconf.NodeSets()})
	c.allocate("a", netip.MustParseAddr("10.0.0.2"))
	c.allocate("a", netip.MustParseAddr("10.0.0.3"))
	c.replaceNode("10.0.0.0/24", "fd00::/64")
	s := c.after(settleTime)
	equal(t, "surplus, owners without IPv6", []uint64{s.IPv4.Surplus, s.IPv6.OwnersWithout}, []uint64{1, 1})
	c.replaceNode("10.0.0.0/24")
	s = c.after(settleTime)
	equal(t, "the same with no IPv6 range", []uint64{s.IPv4.Surplus, s.IPv6.OwnersWithout}, []uint64{1, 0})
}

func TestTheMarkersSayHowManyAddressesAPodTakesUnlessTheRangesAreKnown(t *testing.T) {
	for c, surplus := range map[*core]uint64{newGuessingCore(): 0, newCore(t, Options{Ranges: subnets("10.0.0.0/24")}): 1} {
		c.mark("10.0.0.2", "10.0.0.3")
		c.allocate("a", netip.MustParseAddr("10.0.0.2"))
		c.allocate("a", netip.MustParseAddr("10.0.0.3"))
		equal(t, "surplus", c.after(settleTime).IPv4.Surplus, surplus)
	}
}

func TestAFaultThatComesBackHasTenSecondsAgain(t *testing.T) {
	c, addr := newCore(t, Options{}), netip.MustParseAddr("10.0.0.2")
	c.allocate("", addr)
	c.after(5 * time.Second)
	c.release(addr)
	c.allocate("", addr)
	equal(t, "ownerless a second early", c.after(9*time.Second).IPv4.Ownerless, 0)
	equal(t, "ownerless", c.after(time.Second).IPv4.Ownerless, 1)
}
