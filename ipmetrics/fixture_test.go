package ipmetrics

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// A fixture is a network's folder, and a Collector once one is started.
type fixture struct {
	*Collector
	t    *testing.T
	dir  string
	fake *clocktest.Fake // nil inside synctest
	stop func()
	logs testkit.Logs
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, dir: filepath.Join(t.TempDir(), "networks", "pods")}
	testkit.Check(t, os.MkdirAll(f.dir, 0o755))
	return f
}

// poll starts a Collector inside synctest. By default it scans each second.
func (f *fixture) poll(opts Options) {
	if opts.Poll == 0 {
		opts.Poll = time.Second
	}
	f.create(opts)
	f.run()
	synctest.Wait()
}

// after returns the figures once d has passed inside synctest.
func (f *fixture) after(d time.Duration) Snapshot {
	synctest.Wait()
	time.Sleep(d)
	synctest.Wait()
	return f.Snapshot()
}

// watch starts a Collector with a real watch, on a fake clock.
func (f *fixture) watch(opts Options) {
	f.t.Helper()
	f.createOnFake(opts)
	f.run()
	f.await("the first scan", func(s Snapshot) bool { return s.Rescans["start"] == 1 })
}

func (f *fixture) createOnFake(opts Options) {
	f.fake = clocktest.NewFake(epoch)
	opts.Clock = f.fake
	f.create(opts)
}

func (f *fixture) create(opts Options) {
	var err error
	f.Collector, err = New(f.dir, opts)
	testkit.Check(f.t, err)
}

// run has the Collector obey file modes, even if the test is root's.
func (f *fixture) run() {
	stop := testkit.Start(f.logs.Context(f.t.Context()), f.t, func(ctx context.Context) error {
		runtime.LockOSThread() // for good: the thread ends with this goroutine
		if err := dropPrivileges(); err != nil {
			return err
		}
		return f.Run(ctx)
	})
	f.stop = func() { testkit.Check(f.t, stop()) }
}

// await returns the first figures that are ready. No clock can hurry the kernel.
func (f *fixture) await(what string, ready func(Snapshot) bool) (s Snapshot) {
	f.t.Helper()
	eventually(f.t, func() bool { s = f.Snapshot(); return ready(s) }, func() {
		f.t.Fatalf("waited in vain for %s; the figures are %+v", what, s)
	})
	return s
}

func eventually(t *testing.T, ready func() bool, fail func()) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), time.Millisecond, 30*time.Second, true,
		func(context.Context) (bool, error) { return ready(), nil }) != nil {
		fail()
	}
}

func (f *fixture) awaitUsed(ipv4, ipv6 uint64) Snapshot {
	f.t.Helper()
	return f.await("the used addresses", func(s Snapshot) bool { return s.IPv4.Used == ipv4 && s.IPv6.Used == ipv6 })
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) write(name, text string) {
	f.t.Helper()
	testkit.Check(f.t, os.WriteFile(f.path(name), []byte(text), 0o600))
}

// allocate gives addresses to a sandbox's eth0.
func (f *fixture) allocate(id string, addrs ...string) {
	f.t.Helper()
	for _, addr := range addrs {
		f.write(addr, id+"\r\neth0")
	}
}

// mark writes the markers of the range sets, as host-local does when it allocates.
func (f *fixture) mark(addrs ...string) {
	f.t.Helper()
	for set, addr := range addrs {
		f.write(fmt.Sprint("last_reserved_ip.", set), addr)
	}
}

func (f *fixture) remove(names ...string) {
	f.t.Helper()
	for _, name := range names {
		testkit.Check(f.t, os.Remove(f.path(name)))
	}
}

// wantLogs checks that there is one line for each of parts, which holds it.
func (f *fixture) wantLogs(parts ...string) {
	f.t.Helper()
	logged := f.logs.Containing("")
	if len(logged) != len(parts) {
		f.t.Fatalf("logged %q, want a line for each of %q", logged, parts)
	}
	for i, part := range parts {
		if !strings.Contains(logged[i], part) {
			f.t.Errorf("logged %q, want %q in it", logged[i], part)
		}
	}
}

func subnets(cidrs ...string) (ranges []Range) {
	for _, cidr := range cidrs {
		ranges = append(ranges, Range{Subnet: netip.MustParsePrefix(cidr)})
	}
	return ranges
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantKnown(t *testing.T, what string, get func() (uint64, bool), want uint64) {
	t.Helper()
	if n, known := get(); !known || n != want {
		t.Errorf("%s is %d (known: %v), want %d", what, n, known, want)
	}
}

func wantUnknown(t *testing.T, what string, get func() (uint64, bool)) {
	t.Helper()
	if n, known := get(); known || n != 0 {
		t.Errorf("%s is %d (known: %v), want it unknown", what, n, known)
	}
}

// faults sums what healthy churn must never show.
func faults(s Snapshot) (n uint64) {
	for _, u := range []Usage{s.IPv4, s.IPv6} {
		n += u.Ownerless + u.Surplus + u.OwnersWithout + u.leaked.n + u.unrecorded.n + u.duplicates.n
	}
	return n
}

// A core is a network that a test tells of each change itself, with no I/O.
type core struct {
	*network
	now time.Time
}

func newCore(t *testing.T, opts Options) *core {
	t.Helper()
	sets, err := opts.rangeSets()
	testkit.Check(t, err)
	return newCoreOf(definition{Sets: sets, role: rolePrimary, dualStack: opts.DualStack})
}

// newCoreOf returns a core whose folder is empty, on a node that is known to have no pods.
func newCoreOf(def definition) *core {
	c := &core{newNetwork(def, new(newCluster(true)), epoch), epoch}
	c.folderChanged(hostlocal.Update{Synced: true, Present: true, Watching: true, Gap: true}, epoch)
	c.cluster.setPodsHealth(true, epoch)
	c.restartLeaks(epoch)
	return c
}

func (c *core) change(changes ...hostlocal.Change) {
	c.folderChanged(hostlocal.Update{Synced: true, Present: true, Watching: true, Changes: changes, Markers: c.markers}, c.now)
}

// mark replaces the markers with ones that are written now.
func (c *core) mark(addrs ...string) {
	c.markers = nil
	for _, addr := range addrs {
		c.markers = append(c.markers, hostlocal.Marker{Addr: netip.MustParseAddr(addr), Modified: c.now})
	}
	c.change()
}

// replaceNode takes a Node that is created now.
func (c *core) replaceNode(cidrs ...string) {
	c.cluster.node = nodeInfoOf(newNode(cidrs...))
	c.cluster.node.created = c.now
	c.define(c.definition, c.now)
}

// after returns the figures once d has passed.
func (c *core) after(d time.Duration) Snapshot {
	c.now = c.now.Add(d)
	return c.snapshot()
}

func (c *core) allocate(id string, addr netip.Addr) {
	content := hostlocal.Content{Owner: hostlocal.Owner{ContainerID: id}}
	c.change(hostlocal.Change{Kind: hostlocal.Allocated, Addr: addr, Content: content, Timed: true})
}

func (c *core) release(addr netip.Addr) {
	c.change(hostlocal.Change{Kind: hostlocal.Released, Addr: addr, Timed: true})
}

func (c *core) replacePod(old, cur *pod) {
	c.cluster.replacePod(old, cur)
	c.podChanged(old, cur, c.now)
}

func (c *core) figures() (figures, []Suspect) {
	return c.assess(view{now: c.now, running: true, nodeCurrent: true, podsCurrent: true})
}

func (c *core) snapshot() Snapshot {
	f, suspects := c.figures()
	return f.snapshot(suspects)
}
