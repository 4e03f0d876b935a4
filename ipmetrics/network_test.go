package ipmetrics

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/ipmetrics/internal/cniconf"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

func setsOf(cidr string) [][]cniconf.Template {
	return [][]cniconf.Template{{{Subnet: netip.MustParsePrefix(cidr)}}}
}

func runningPod(ips ...string) *pod { return podOf(newPod("a", corev1.PodRunning, ips...)) }

func TestAnAddressShowsThePrimaryNetworkWhicheverSourceHasItFirst(t *testing.T) {
	for inFolder, folder := range map[string]func(*core){
		"a file":   func(c *core) { c.allocate("a", netip.MustParseAddr("10.0.0.2")) },
		"a marker": func(c *core) { c.mark("10.0.0.2") },
		"a range": func(c *core) {
			c.Sets = setsOf("10.0.0.0/24")
			c.define(c.definition, c.now)
		},
	} {
		for inCluster, test := range map[string]struct {
			step  func(*core)
			shows bool
		}{
			"a pod":         {func(c *core) { c.replacePod(nil, runningPod("10.0.0.2")) }, true},
			"the Node":      {func(c *core) { c.replaceNode("10.0.0.0/24") }, inFolder != "a range"},
			"another pod":   {func(c *core) { c.replacePod(nil, runningPod("10.9.0.2")) }, false},
			"another range": {func(c *core) { c.replaceNode("10.9.0.0/24") }, false},
		} {
			for _, role := range []role{roleUnknown, roleSecondary} {
				for _, steps := range [][2]func(*core){{folder, test.step}, {test.step, folder}} {
					c := newCoreOf(definition{Name: "pods", role: role})
					steps[0](c)
					steps[1](c)
					equal(t, fmt.Sprint("primary with ", inFolder, ", ", inCluster, " and role ", role), c.snapshot().Primary, test.shows && role == roleUnknown)
				}
			}
		}
	}
}

func TestAPodThatNamesANetworkHasItsEarlierReportsCounted(t *testing.T) {
	c := newCoreOf(definition{Name: "blue", role: roleSecondary})
	c.replacePod(nil, podOf(attached("a", "10.0.0.2", "storage", "192.168.0.2")))
	wantUnknown(t, "unrecorded", c.snapshot().IPv4.Unrecorded)
	c.allocate("b", netip.MustParseAddr("192.168.0.3"))
	c.replacePod(nil, podOf(attached("b", "10.0.0.3", "storage", "192.168.0.3")))
	wantKnown(t, "unrecorded", c.after(leakTime).IPv4.Unrecorded, 1)

	c.replacePod(nil, podOf(attached("c", "10.0.0.4", "blue", "192.168.0.4")))
	wantKnown(t, "unrecorded under both names", c.after(leakTime).IPv4.Unrecorded, 2)
}

func TestPodsCannotTeachANetworkNamesWithoutBound(t *testing.T) {
	c := newCoreOf(definition{Name: "blue", role: roleSecondary})
	c.allocate("a", netip.MustParseAddr("192.168.0.2"))
	for i := range 2 * maxNames {
		c.replacePod(nil, podOf(attached("a", "10.0.0.2", fmt.Sprint("name-", i), "192.168.0.2")))
	}
	equal(t, "names", len(c.names), maxNames)
}

func TestADefinitionEqualsOnlyAnUnchangedOne(t *testing.T) {
	create := func() *definition {
		return &definition{Name: "pods", label: "pods", Sets: setsOf("10.0.0.0/24"), Modified: epoch, others: []string{"pods"}}
	}
	for field, change := range map[string]func(*definition){
		"nothing":   func(*definition) {},
		"name":      func(d *definition) { d.Name = "other" },
		"label":     func(d *definition) { d.label = "/run/ipam/pods" },
		"role":      func(d *definition) { d.role = rolePrimary },
		"dualStack": func(d *definition) { d.dualStack = true },
		"time":      func(d *definition) { d.Modified = epoch.Add(time.Second) },
		"ranges":    func(d *definition) { d.Sets = setsOf("10.0.0.0/25") },
		"others":    func(d *definition) { d.others = append(d.others, "other") },
	} {
		changed := create()
		change(changed)
		equal(t, "equal after a change of "+field, changed.equal(create()), field == "nothing")
	}
}

func TestNewRangesKeepTheAgeOfALeakAndANewRoleDoesNot(t *testing.T) {
	c := newCoreOf(definition{Name: "pods", role: rolePrimary, Sets: setsOf("10.0.0.0/24")})
	c.allocate("gone", netip.MustParseAddr("10.0.0.2"))
	c.allocate("a", netip.MustParseAddr("10.0.0.3"))
	c.replacePod(nil, runningPod("10.0.0.3"))
	c.replacePod(nil, runningPod("10.0.0.200"))
	wantKnown(t, "unrecorded", c.after(leakTime).IPv4.Unrecorded, 1)

	def := c.definition
	def.Sets = setsOf("10.0.0.0/25")
	c.define(def, c.now)
	s := c.snapshot()
	equal(t, "suspects", suspectAddrs(s), []string{"10.0.0.2"})
	wantKnown(t, "unrecorded, when the address is outside", s.IPv4.Unrecorded, 0)

	def.role = roleUnknown
	c.define(def, c.now)
	equal(t, "suspects", suspectAddrs(c.snapshot()), nil)
	equal(t, "suspects five minutes on", suspectAddrs(c.after(leakTime)), []string{"10.0.0.2"})
	def.role = roleSecondary
	c.define(def, c.now)
	wantUnknown(t, "leaks", c.snapshot().IPv4.Leaked)
}

func TestAScanOfManyFilesKeepsTheEarlierOnes(t *testing.T) {
	c := newCore(t, Options{})
	first := netip.MustParseAddr("10.0.0.2")
	c.allocate("a", first)
	var changes []hostlocal.Change
	for addr := first.Next(); len(changes) < 100; addr = addr.Next() {
		changes = append(changes, hostlocal.Change{Kind: hostlocal.Allocated, Addr: addr})
	}
	c.change(changes...)
	c.release(first)
	equal(t, "used", c.snapshot().IPv4.Used, 100)
}

func TestAFileIsAsOldAsItSaysButNeverFromTheFuture(t *testing.T) {
	for name, test := range map[string]struct {
		modified   time.Time
		podCreated time.Duration
		leaked     uint64
	}{
		"older than the pod": {epoch.Add(-time.Hour), 0, 1},
		"of an unknown age":  {time.Time{}, 0, 0},
		"from the future":    {epoch.Add(time.Hour), 2 * time.Minute, 1},
	} {
		c := newCore(t, Options{})
		c.change(hostlocal.Change{Kind: hostlocal.Found, Addr: netip.MustParseAddr("10.0.0.2"), Modified: test.modified})
		c.replacePod(nil, &pod{live: true, awaitsPrimary: true, created: epoch.Add(test.podCreated)})
		wantKnown(t, "leaks with a file "+name, c.after(leakTime).IPv4.Leaked, test.leaked)
	}
}

func TestOnlyANewFileShowsWhereThePluginAllocates(t *testing.T) {
	inside, outside := netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("10.9.0.2")
	found := []hostlocal.Change{
		{Kind: hostlocal.Found, Addr: inside, Modified: epoch.Add(-time.Minute)},
		{Kind: hostlocal.Found, Addr: outside, Modified: epoch.Add(-time.Hour)},
	}
	for range 2 {
		slices.Reverse(found)
		c := newCore(t, Options{Ranges: subnets("10.0.0.0/24")})
		c.change(found...)
		c.change(hostlocal.Change{Kind: hostlocal.Rewritten, Addr: outside})
		wantKnown(t, "free", c.snapshot().IPv4.Free, 252)
		c.allocate("a", inside.Next())
		c.allocate("b", outside.Next()) // at the same instant
		wantUnknown(t, "free", c.snapshot().IPv4.Free)
	}
}

func TestAGapForgetsTheReleasesOfBothFamilies(t *testing.T) {
	c := newCore(t, Options{})
	for _, addr := range []netip.Addr{netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("fd00::2")} {
		c.allocate("a", addr)
		c.release(addr)
		c.folderChanged(hostlocal.Update{Status: c.folder, Gap: true}, c.now)
		c.allocate("b", addr)
	}
	s := c.snapshot()
	equal(t, "reuse", []Reuse{s.IPv4.Reuse, s.IPv6.Reuse}, []Reuse{{}, {}})
}

func TestAStopFreezesTheFiguresAsTheyWereLastSeen(t *testing.T) {
	for watching, ownerless := range map[bool]uint64{true: 1, false: 0} {
		c := newCore(t, Options{})
		c.allocate("", netip.MustParseAddr("10.0.0.2"))
		c.folder.Watching, c.now = watching, c.now.Add(settleTime)
		c.stop(c.now)
		s := c.after(leakTime)
		equal(t, fmt.Sprint("ownerless and suspects, if watching is ", watching), []uint64{s.IPv4.Ownerless, uint64(len(s.Suspects))}, []uint64{ownerless, 0})
	}
}

func TestNothingGrowsWhileOnlyFilesOrOnlyPodsChangeAndNobodyReads(t *testing.T) {
	addr := netip.MustParseAddr("10.0.0.2")
	for name, churn := range map[string]func(*core){
		"files": func(c *core) { c.allocate("a", addr); c.release(addr) },
		"pods":  func(c *core) { p := runningPod("10.0.0.2"); c.replacePod(nil, p); c.replacePod(p, nil) },
	} {
		c := newCore(t, Options{})
		for range 10 {
			c.now = c.now.Add(leakTime)
			churn(c)
		}
		if held := len(c.leaks.unclaimed.queue) + len(c.leaks.family[ipv4].unrecorded.queue) + len(c.cluster.pods); held > 1 {
			t.Errorf("the churn of %s has left %d entries", name, held)
		}
	}
}
