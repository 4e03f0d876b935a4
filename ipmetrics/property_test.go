package ipmetrics

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/ipmetrics/internal/hostlocal"
)

// standing is the figures that depend only on what the folder holds now.
type standing struct {
	Used, Unreadable, Ownerless, Surplus, OwnersWithout [2]uint64
	DualStackOwners                                     uint64
}

func standingOf(s Snapshot) (got standing) {
	for _, f := range families {
		u := []Usage{s.IPv4, s.IPv6}[f]
		got.Used[f], got.Unreadable[f], got.Ownerless[f] = u.Used, u.Unreadable, u.Ownerless
		got.Surplus[f], got.OwnersWithout[f] = u.Surplus, u.OwnersWithout
	}
	got.DualStackOwners = s.DualStackOwners
	return got
}

// countAfresh shares no code with the collector.
func countAfresh(f *fixture, names []string) (want standing) {
	owners := map[string][2]uint64{}
	for _, name := range names {
		data, err := os.ReadFile(f.path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		family := min(strings.Count(name, ":"), 1)
		want.Used[family]++
		switch held := owners[string(data)]; {
		case err != nil:
			want.Unreadable[family]++
		case len(data) == 0:
			want.Ownerless[family]++
		default:
			held[family]++
			owners[string(data)] = held
		}
	}
	for _, held := range owners {
		want.DualStackOwners += min(held[0], held[1], 1)
	}
	for family := range 2 {
		for _, held := range owners {
			want.Surplus[family] += max(held[family], 1) - 1
			want.OwnersWithout[family] += 1 - min(held[family], 1)
		}
		want.OwnersWithout[family] -= min(want.OwnersWithout[family], want.Unreadable[family])
	}
	return want
}

// settled returns the figures as they will be, without a step that sets off a rescan.
func (f *fixture) settled() (s Snapshot) {
	f.monitor.read(func(v view) {
		v.now = v.now.Add(settleTime)
		all, _ := f.network.assess(v)
		s = all.snapshot(nil)
	})
	return s
}

// changeAtRandom ignores errors: a change that fails is no change.
func changeAtRandom(f *fixture, random *rand.Rand, names []string) {
	pick := func() string { return f.path(names[random.IntN(len(names))]) }
	owner := fmt.Appendf(nil, "pod-%d\r\neth%d", random.IntN(4), random.IntN(2))
	switch n := random.IntN(100); {
	case n < 40:
		_ = os.WriteFile(pick(), owner, 0o600)
	case n < 48:
		_ = os.WriteFile(pick(), nil, 0o600)
	case n < 72:
		_ = os.Remove(pick())
	case n < 80:
		_ = os.Rename(pick(), pick())
	case n < 86:
		_ = os.WriteFile(f.path("tmp"), owner, 0o600)
		_ = os.Rename(f.path("tmp"), pick())
	case n < 89:
		_ = os.Mkdir(pick(), 0o755)
	case n < 92:
		f.fake.Step(hostlocal.RescanPeriod)
	case n < 93:
		_ = os.RemoveAll(f.dir)
	case n < 94:
		_ = os.RemoveAll(f.dir + ".old")
		_ = os.Rename(f.dir, f.dir+".old")
	default:
		_ = os.Rename(f.dir+".old", f.dir)
		_ = os.Mkdir(f.dir, 0o755)
	}
}

func TestAfterRandomChangesTheFiguresEqualThoseOfAFreshScan(t *testing.T) {
	var names []string
	for host := range 6 {
		names = append(names, fmt.Sprint("10.0.0.", 2+host), fmt.Sprint("fd00::", 2+host))
	}
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 7))
			f := newFixture(t)
			f.write("lock", "")
			f.watch(Options{DualStack: true})
			var want standing
			for range 25 {
				for range 1 + random.IntN(20) {
					changeAtRandom(f, random, names)
				}
				want = countAfresh(f, names)
				eventually(t, func() bool { return standingOf(f.settled()) == want }, func() {
					t.Fatalf("the figures are %+v, want %+v", standingOf(f.settled()), want)
				})
				s := f.Snapshot()
				equal(t, "allocations less releases", s.IPv4.Allocations-s.IPv4.Releases, s.IPv4.Used)
			}
			testkit.Check(t, os.MkdirAll(f.dir, 0o755))
			f.write("lock", "")
			fresh := &fixture{t: t, dir: f.dir}
			fresh.watch(Options{DualStack: true})
			equal(t, "a fresh scan", standingOf(fresh.settled()), want)
		})
	}
}

func TestNothingGrowsInAWeekOfChurn(t *testing.T) {
	const livePods, podsADay = 100, 24 * 60 * 6
	c := newCore(t, Options{Ranges: subnets("10.0.0.0/24", "fd00::/64")})
	var live [livePods]*pod
	var heap []int64
	for i := range 7 * podsADay {
		c.now = c.now.Add(10 * time.Second)
		started := &pod{live: true, reports: []report{ // IPv6 addresses never come round again
			{addr: netip.AddrFrom4([4]byte{10, 0, 0, byte(2 + i%253)})},
			{addr: netip.AddrFrom16([16]byte{0xfd, 12: 1, byte(i >> 16), byte(i >> 8), byte(i)})},
		}}
		for _, r := range started.reports {
			c.allocate(fmt.Sprint(i), r.addr)
		}
		c.replacePod(nil, started)
		if ended := live[i%livePods]; ended != nil {
			for _, r := range ended.reports {
				c.release(r.addr)
			}
			c.replacePod(ended, nil)
		}
		if live[i%livePods] = started; (i+1)%podsADay == 0 {
			heap = append(heap, testkit.LiveHeap())
		}
	}
	equal(t, "files, owners, sandboxes, claims",
		[]int{len(c.ledger.files), len(c.ledger.owners), len(c.leaks.sandboxes), len(c.cluster.byAddr)},
		[]int{2 * livePods, livePods, livePods, 2 * livePods})
	equal(t, "faults", faults(c.snapshot()), 0)
	if heap[6] > heap[0]+512<<10 { // ten bytes for each pod would be more
		t.Errorf("the heap grew, by day: %d", heap)
	}
}

// The figures are kept up to date change by change. Once every timer has run out, they
// must equal a count that is made from nothing.
func TestAfterRandomFilesAndPodsTheLeakFiguresEqualAFreshCount(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 11))
		pick := func() netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(2 + random.IntN(8))}) }
		c := newCore(t, Options{Ranges: subnets("10.0.0.0/28")})
		files, pods := map[netip.Addr]string{}, make([]*pod, 6)
		for step := range 100 {
			c.now = c.now.Add(time.Duration(random.IntN(100)) * time.Second)
			switch addr, i := pick(), random.IntN(2*len(pods)); {
			case i < len(pods):
				next := []*pod{nil, {live: true, awaitsPrimary: true}, {reports: []report{{addr: addr}}}, {live: true, reports: []report{{addr: addr}}}}[min(random.IntN(6), 3)]
				c.replacePod(pods[i], next)
				pods[i] = next
			case files[addr] == "":
				files[addr] = fmt.Sprint("sandbox-", random.IntN(5))
				c.allocate(files[addr], addr)
			default:
				delete(files, addr)
				c.release(addr)
			}
			if c.snapshot(); step%10 == 0 {
				c.now = c.now.Add(leakTime)
				s := c.snapshot()
				got := leakCount{len(s.Suspects), int(s.IPv4.leaked.n), int(s.IPv4.unrecorded.n), int(s.IPv4.duplicates.n), int(s.IPv4.Surplus)}
				equal(t, fmt.Sprint("seed ", seed, ", step ", step), got, countLeaksAfresh(files, pods))
			}
		}
	}
}

type leakCount struct{ Suspects, Leaked, Unrecorded, Duplicates, Surplus int }

func countLeaksAfresh(files map[netip.Addr]string, pods []*pod) (want leakCount) {
	claims, claimed, excused := map[netip.Addr]int{}, map[string]bool{}, 0
	for _, p := range pods {
		if p == nil || !p.live {
			continue
		}
		if len(p.reports) == 0 || files[p.reports[0].addr] == "" {
			excused++
		}
		for _, r := range p.reports {
			claims[r.addr]++
			claimed[files[r.addr]] = true
		}
	}
	for addr, n := range claims {
		want.Duplicates += min(n-1, 1)
		if files[addr] == "" {
			want.Unrecorded++
		}
	}
	seen := map[string]bool{}
	for _, sandbox := range files {
		if !claimed[sandbox] {
			want.Suspects++
		}
		if seen[sandbox] {
			want.Surplus++
		}
		seen[sandbox] = true
	}
	want.Leaked = max(want.Suspects-excused, 0)
	return want
}
