package nodekit_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodekit/nodekit"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A journal holds what has happened, in order.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, fmt.Sprintf(format, args...))
}

// expect checks what has happened since the last call, once the bubble is idle.
func (j *journal) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	if diff := cmp.Diff(want, j.lines); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
	j.lines = nil
}

// part returns a Part that notes when it is told to stop, and takes that long to do so.
func (j *journal) part(name string, stopping time.Duration) nodekit.Part {
	began := time.Now()
	return nodekit.Part{Name: name, Run: func(ctx context.Context) error {
		<-ctx.Done()
		j.add("%s told at %v", name, time.Since(began))
		time.Sleep(stopping)
		return nil
	}}
}

func newGroup(t *testing.T, opts nodekit.Options, parts ...nodekit.Part) *nodekit.Group {
	t.Helper()
	group, err := nodekit.NewGroup(parts, opts)
	testkit.Check(t, err)
	return group
}

func untilTheEnd(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestPartsAreDrainedAndStoppedOneAfterAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		queue := j.part("queue", time.Second)
		queue.Drain = func(ctx context.Context) error {
			j.add("queue drains")
			time.Sleep(3 * time.Second)
			return ctx.Err()
		}
		group := newGroup(t, nodekit.Options{}, j.part("source", 2*time.Second), queue, j.part("sink", time.Second))
		testkit.Check(t, testkit.Start(t.Context(), t, group.Run)())
		j.expect(t, "source told at 0s", "queue drains", "queue told at 5s", "sink told at 6s")
		testkit.ErrorContains(t, group.Run(t.Context()), "twice")
	})
}

func TestAPartThatEndsEarlyStopsTheRestInOrder(t *testing.T) {
	for want, run := range map[string]func(context.Context) error{
		"early: broken": func(context.Context) error { return errors.New("broken") },
		"early: returned before it was told to stop": func(context.Context) error { return nil },
		"early: panic: oops\ngoroutine":              func(context.Context) error { panic("oops") },
		"early: panic: runtime.Goexit":               func(context.Context) error { runtime.Goexit(); return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			var j journal
			early := nodekit.Part{Name: "early", Run: run, Drain: func(context.Context) error { j.add("drained a dead part"); return nil }}
			group := newGroup(t, nodekit.Options{}, j.part("source", time.Second), early, j.part("sink", 0))
			testkit.ErrorContains(t, group.Run(t.Context()), want)
			j.expect(t, "source told at 0s", "sink told at 1s")
		})
	}
}

func TestADrainEndsInTimeForTheFinalFlush(t *testing.T) {
	for timeout, drainsEnd := range map[time.Duration]string{0: "20s", time.Minute: "55s", 8 * time.Second: "3s", 5 * time.Second: "2.5s"} {
		synctest.Test(t, func(t *testing.T) {
			var j journal
			queue := j.part("queue", 0)
			queue.Drain = untilTheEnd
			group := newGroup(t, nodekit.Options{StopTimeout: timeout}, queue, j.part("sink", 2*time.Second))
			err := testkit.Start(t.Context(), t, group.Run)()
			if !errors.Is(err, context.DeadlineExceeded) || err.Error() != "queue: drain: context deadline exceeded" {
				t.Errorf("got %v, want the drain's error alone", err)
			}
			j.expect(t, "queue told at "+drainsEnd, "sink told at "+drainsEnd)
		})
	}
}

func TestAPartThatHangsIsNamedAndCostsTheNextLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		began := time.Now()
		group := newGroup(t, nodekit.Options{}, j.part("hung", time.Hour), j.part("sink", 4*time.Second))
		err := testkit.Start(t.Context(), t, group.Run)()
		if got, want := fmt.Sprint(err, " at ", time.Since(began)), "hung: still running after the StopTimeout of 25s at 25s"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		j.expect(t, "hung told at 0s", "sink told at 20.1s")
		time.Sleep(time.Hour)
	})
}

func TestTheStopTimeoutRunsOnTheGivenClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		fake := clocktest.NewFake(time.Now())
		queue := j.part("queue", 0)
		queue.Drain = func(ctx context.Context) error { <-ctx.Done(); return nil }
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		testkit.Start(ctx, t, newGroup(t, nodekit.Options{Clock: fake}, queue).Run)
		synctest.Sleep(time.Hour)
		j.expect(t)
		fake.Step(20 * time.Second)
		j.expect(t, "queue told at 1h0m0s")
	})
}

func TestErrNamesEachPartThatIsNotWell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j journal
		var problem error
		a, b := j.part("a", time.Second), j.part("b", 0)
		a.Err = func() error { return problem }
		b.Err = a.Err
		group := newGroup(t, nodekit.Options{}, a, j.part("plain", 0), b)
		testkit.ErrorContains(t, group.Err(), "not started")
		ctx, cancel := context.WithCancel(t.Context())
		stop := testkit.Start(ctx, t, group.Run)
		synctest.Wait()
		testkit.Check(t, group.Err())
		problem = errors.New("blind")
		if err := group.Err(); !errors.Is(err, problem) || err.Error() != "a: blind\nb: blind" {
			t.Errorf("got %q", err)
		}
		cancel()
		synctest.Wait()
		testkit.ErrorContains(t, group.Err(), "stopping")
		testkit.Check(t, stop())
		testkit.ErrorContains(t, group.Err(), "stopped")
	})
}

func TestNewGroupNamesTheBadField(t *testing.T) {
	good := nodekit.Part{Name: "a", Run: untilTheEnd}
	for want, parts := range map[string][]nodekit.Part{
		"parts is empty":         nil,
		"parts[1].Name is empty": {good, {Run: untilTheEnd}},
		"parts[0].Run":           {{Name: "a"}},
		`parts[1].Name is "a"`:   {good, good},
		"Options.StopTimeout":    {good},
	} {
		var opts nodekit.Options
		if strings.HasPrefix(want, "Options") {
			opts.StopTimeout = -1
		}
		_, err := nodekit.NewGroup(parts, opts)
		testkit.ErrorContains(t, err, want)
	}
}
