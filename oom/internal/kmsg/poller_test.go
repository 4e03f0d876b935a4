package kmsg_test

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/oom/internal/kmsg"
)

// A kernel stands in for syslog(2) and /proc/vmstat. It has been up for an hour.
type kernel struct {
	boot  time.Time
	every time.Duration // at which it is polled

	mu      sync.Mutex
	drift   time.Duration // of the stamps
	log     string
	kills   uint64
	noCount bool
	err     error
	reads   int
}

func newKernel() *kernel { return &kernel{boot: time.Now().Add(-time.Hour), every: time.Second} }

func (k *kernel) change(f func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	f()
}

func syslogLines(priority string, stamp time.Duration, message string) (lines string) {
	for line := range strings.SplitSeq(message, "\n") {
		lines += fmt.Sprintf("<%s>[%5d.%06d] %s\n", priority, stamp/time.Second, stamp.Microseconds()%1e6, line)
	}
	return lines
}

// print logs messages and counts the kills among them. It takes a microsecond each.
func (k *kernel) print(messages ...string) {
	for _, message := range messages {
		time.Sleep(time.Microsecond)
		k.change(func() {
			k.log += syslogLines("3", time.Since(k.boot)+k.drift, message)
			k.kills += uint64(strings.Count(message, "Killed process"))
		})
	}
}

func (k *kernel) system() kmsg.System {
	return kmsg.System{
		ReadAll: func() (log []byte, err error) {
			k.change(func() { log, err, k.reads = []byte(k.log), k.err, k.reads+1 })
			return log, err
		},
		Kills: func() (count uint64, ok bool) {
			k.change(func() { count, ok = k.kills, !k.noCount })
			return count, ok
		},
		Uptime: func() time.Duration { return time.Since(k.boot) },
	}
}

// A reading is what a Poller has given so far.
type reading struct {
	kills []kmsg.Kill
	times []time.Time
	errs  []error
	idle  int
}

// poll reads k until the test ends. after lets time pass, and takes what was read.
func poll(t *testing.T, k *kernel) (after func(time.Duration) reading) {
	t.Helper()
	poller, err := kmsg.NewPoller(k.system(), k.every)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, poller.Close()) })
	var got reading
	poller.OnIdle(func() { k.change(func() { got.idle++ }) })
	go func() {
		var parser kmsg.Parser
		for buffer := make([]byte, 100); ; {
			n, err := poller.Read(buffer)
			if errors.Is(err, fs.ErrClosed) {
				return
			}
			k.change(func() {
				if err != nil {
					got.errs = append(got.errs, err)
				}
				for _, kill := range parser.Parse(nil, buffer[:n]) {
					got.kills, got.times = append(got.kills, kill), append(got.times, poller.Time(kill.Stamp))
				}
			})
		}
	}()
	return func(d time.Duration) (taken reading) {
		synctest.Sleep(d)
		k.change(func() { taken, got = got, reading{} })
		return taken
	}
}

func TestAPollerGivesTheSameKillsAsTheDeviceOnceEach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKernel()
		k.drift = -time.Hour
		var after func(time.Duration) reading
		var got []kmsg.Kill
		lines := slices.Collect(strings.Lines(burst(t)))
		for chunk := range slices.Chunk(lines, 97) { // reports are cut in the middle
			k.change(func() {
				for _, line := range chunk {
					var priority, sequence, stamp int64
					_, err := fmt.Sscanf(line, "%d,%d,%d", &priority, &sequence, &stamp)
					testkit.Check(t, err)
					_, message, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ";")
					k.log += syslogLines(fmt.Sprint(priority), time.Duration(stamp)*time.Microsecond, message)
					k.kills += uint64(strings.Count(message, "Killed process"))
				}
			})
			if after == nil {
				after = poll(t, k)
			}
			got = append(got, after(time.Minute).kills...)
		}
		equal(t, len(got), 21)
		equal(t, got, parse(burst(t)))
	})
}

func TestAPollerWritesRecordsAsTheDeviceDoesAndSkipsOtherLines(t *testing.T) {
	k := newKernel()
	k.log = "<6>[    1.000002] a ~\x7f\\\n<6>[    1.000002] the same stamp\n" +
		"<>[ 2.000000] a\n<6 2.000000] b\n<6>[ .000000] c\n<6>[ 2.] d\n<6>[ 2.000000\n" +
		"<12>[    3.000000] last\n"
	poller, err := kmsg.NewPoller(k.system(), time.Second)
	testkit.Check(t, err)
	buffer := make([]byte, 1000)
	n, err := poller.Read(buffer)
	testkit.Check(t, errors.Join(err, poller.Close()))
	equal(t, string(buffer[:n]), `6,1,1000002,-;a ~\x7f\x5c`+"\n6,2,1000002,-;the same stamp\n12,3,3000000,-;last\n")
}

func TestAPollerLetsGoOfTheBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKernel()
		k.log = strings.Repeat(syslogLines("6", 0, strings.Repeat("x", 900)), 2000)
		before := testkit.LiveHeap()
		poll(t, k)(0)
		if grown := testkit.LiveHeap() - before; grown > 500_000 {
			t.Errorf("the heap grew by %d bytes", grown)
		}
	})
}

func TestAPollerFindsAKillThatWasCountedButNotYetWrittenAtItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKernel()
		k.kills, k.every = 1, 100*time.Millisecond
		after := poll(t, k)
		after(450 * time.Millisecond)
		k.change(func() { k.log += syslogLines("3", time.Since(k.boot), worker.Line()) })
		equal(t, len(after(time.Second).kills), 1)
	})
}

func TestAPollerKeepsAProcessNameWholeAndUserSpaceOut(t *testing.T) {
	for _, name := range oddNames {
		synctest.Test(t, func(t *testing.T) {
			k, victim := newKernel(), worker
			victim.Name = name
			k.log = syslogLines("12", 0, "first\n<3>[    0.000000] "+worker.Line()) + "a line with no prefix\n"
			k.print(victim.Report()...)
			k.log = strings.ReplaceAll(k.log, "] ", "][  T70] ")
			got := poll(t, k)(0)
			equal(t, describe(got.kills), []string{"70 " + name + " in C limit P"})
			equal(t, got.idle, 1)
		})
	}
}

func TestAPollerReadsOnlyAroundAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKernel()
		after := poll(t, k)
		after(time.Hour)
		k.change(func() { equal(t, k.reads, 2) })

		// The count rises before the kernel writes the line.
		k.change(func() { k.kills++ })
		equal(t, after(time.Second).kills, nil)
		k.change(func() { k.log += syslogLines("3", time.Since(k.boot), worker.Line()) })
		equal(t, len(after(time.Hour).kills), 1)
		k.change(func() { equal(t, k.reads, 4) })
	})
}

func TestAPollerReadsEveryTimeIfTheKernelKeepsNoCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKernel()
		k.noCount = true
		after := poll(t, k)
		after(time.Minute)
		k.print(worker.Report()...)
		equal(t, len(after(time.Second).kills), 1)

		k.change(func() { k.log = syslogLines("6", time.Since(k.boot), "all else is overwritten") })
		if errs := after(time.Minute).errs; len(errs) != 1 || !errors.Is(errs[0], kmsg.ErrOverrun) || errors.Is(errs[0], kmsg.ErrKillMissed) {
			t.Errorf("got %v, want an overrun that claims no kill", errs)
		}
	})
}

func TestAPollerTellsOfAnOverrunOnlyIfAKillWasLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKernel()
		k.print("booted")
		k.print(worker.Report()...)
		after := poll(t, k)
		after(0)

		k.change(func() { _, k.log, _ = strings.Cut(k.log, "\n") }) // our place is gone, but not the old kill
		k.print(worker.Report()...)
		got := after(time.Minute)
		equal(t, [2]int{len(got.kills), len(got.errs)}, [2]int{1, 0})

		k.print(worker.Report()...)
		k.change(func() { k.log = syslogLines("8", time.Since(k.boot), worker.Line()) }) // user space cannot stand in for it
		k.print(worker.Report()...)
		got = after(time.Minute)
		if len(got.kills) != 1 || len(got.errs) != 1 || !errors.Is(got.errs[0], kmsg.ErrKillMissed) {
			t.Errorf("got %+v, want an overrun and a kill", got)
		}
	})
}

func TestAPollerFailsAtOnceOrRetriesAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKernel()
		k.log = "<6>no stamp\n"
		_, err := kmsg.NewPoller(k.system(), time.Second)
		testkit.ErrorContains(t, err, "printk.time")
		k.log, k.err = "", fs.ErrPermission
		_, err = kmsg.NewPoller(k.system(), time.Second)
		equal(t, errors.Is(err, fs.ErrPermission), true)

		k.err = nil
		after := poll(t, k)
		after(time.Minute)
		k.change(func() { k.err = fs.ErrPermission })
		k.print(worker.Report()...)
		got := after(5 * time.Second)
		equal(t, [2]int{len(got.errs), got.idle}, [2]int{5, 0})
		k.change(func() { k.err = nil })
		equal(t, len(after(time.Second).kills), 1)
	})
}

func TestAPollerCorrectsForStampsThatDrift(t *testing.T) {
	for _, c := range []struct {
		drift   time.Duration
		noCount bool
	}{{0, false}, {10 * time.Minute, false}, {-20 * time.Second, false}, {-20 * time.Second, true}} {
		synctest.Test(t, func(t *testing.T) {
			k, drift := newKernel(), c.drift
			k.drift, k.noCount = drift, c.noCount
			k.print(worker.Report()...)
			opened := time.Now()
			after := poll(t, k)
			if backlog := after(time.Minute + 300*time.Millisecond).times[0]; backlog.After(opened) {
				t.Errorf("a drift of %v puts the backlog at %v, after %v", drift, backlog, opened)
			}
			k.print(worker.Report()...)
			killed := time.Now()
			if late := after(time.Second).times[0].Sub(killed); late < 0 || late > time.Second || drift == 0 && late != 0 {
				t.Errorf("with a drift of %v, the kill is late by %v", drift, late)
			}
		})
	}
}

func FuzzPoller(f *testing.F) {
	f.Add(syslogLines("3", 0, worker.Line()), syslogLines("6", 0, "oom-kill:\nx")+"<3>[1.")
	f.Fuzz(func(t *testing.T, backlog, more string) {
		synctest.Test(t, func(t *testing.T) {
			k := newKernel()
			k.log = syslogLines("6", 0, "booted") + backlog + "\n"
			after := poll(t, k)
			after(0)
			k.change(func() { k.log += more + "\n" })
			k.print("a line between")
			k.print(worker.Report()...)
			kills := describe(after(time.Minute).kills)
			equal(t, kills[len(kills)-1], "70 worker in C limit P")
		})
	})
}
