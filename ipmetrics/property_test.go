package ipmetrics

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

// standing is the figures that depend only on what the folder holds now.
type standing struct {
	Used, Unreadable, Ownerless, Surplus, OwnersWithout [2]uint64
	DualStackOwners                                     uint64
}

func standingOf(s Snapshot) (got standing) {
	for _, f := range families {
		u := s.usage(f)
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
func (f *fixture) settled() Snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state.snapshot(f.fake.Now().Add(settleTime))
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
		f.fake.Step(rescanPeriod)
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
			must(t, os.MkdirAll(f.dir, 0o755))
			f.write("lock", "")
			fresh := &fixture{t: t, dir: f.dir}
			fresh.watch(Options{DualStack: true})
			equal(t, "a fresh scan", standingOf(fresh.settled()), want)
		})
	}
}

func TestNothingGrowsInAWeekOfChurn(t *testing.T) {
	const livePods, podsADay = 100, 24 * 60 * 6
	s := newState(nodePool([]string{"10.0.0.0/24", "fd00::/64"}), false)
	now := epoch
	s.scanned(scanResult{watching: true}, now)
	s.claims.setHealthy(true, now)
	podNumber := func(i int) pod { // IPv6 addresses never come round again
		return pod{true, []netip.Addr{
			netip.AddrFrom4([4]byte{10, 0, 0, byte(2 + i%253)}),
			netip.AddrFrom16([16]byte{0xfd, 12: 1, byte(i >> 16), byte(i >> 8), byte(i)}),
		}}
	}
	var heap []uint64
	for i := range 7 * podsADay {
		now = now.Add(10 * time.Second)
		for _, addr := range podNumber(i).addrs {
			s.created(addr, content{owner: Owner{fmt.Sprint(i), "eth0"}}, now)
		}
		s.podChanged(pod{}, podNumber(i), now)
		if i >= livePods {
			for _, addr := range podNumber(i - livePods).addrs {
				s.removed(addr, now)
			}
			s.podChanged(podNumber(i-livePods), pod{}, now)
		}
		if (i+1)%podsADay == 0 {
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			heap = append(heap, stats.HeapAlloc)
		}
	}
	equal(t, "files, owners, claims", []int{len(s.files), len(s.owners), len(s.claims.byAddr)}, []int{2 * livePods, livePods, 2 * livePods})
	equal(t, "faults", faults(s.snapshot(now)), 0)
	if heap[6] > heap[0]+512<<10 { // ten bytes for each pod would be more
		t.Errorf("the heap grew, by day: %d", heap)
	}
}
