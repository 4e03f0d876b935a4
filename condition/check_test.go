package condition_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/condition"
	"github.com/nodekit/nodekit/internal/testkit"
)

var errBroken = errors.New("sda is broken")

const every = 30 * time.Second // the default

func (r *rig) addCheck(c condition.Check) {
	r.t.Helper()
	r.check(r.AddCheck(c))
	synctest.Wait()
}

func returns(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func awaitDeadline(ctx context.Context) error { return hang(ctx, nil) }

func TestAddCheckNamesTheBadField(t *testing.T) {
	r := newRig(t, condition.Options{})
	r.check(r.AddCheck(condition.Check{Type: network, Probe: awaitDeadline}))
	for want, c := range map[string]condition.Check{
		"Probe is nil":           {Type: disk},
		`Type is ""`:             {Probe: awaitDeadline},
		"belongs to the kubelet": {Type: corev1.NodeReady, Probe: awaitDeadline},
		`Healthy is "Unknown"`:   {Type: disk, Probe: awaitDeadline, Healthy: unknown},
		"Every is -1ns":          {Type: disk, Probe: awaitDeadline, Every: -1},
		"Timeout is -1ns":        {Type: disk, Probe: awaitDeadline, Timeout: -1},
		"FailAfter is -1":        {Type: disk, Probe: awaitDeadline, FailAfter: -1},
		"HealAfter is -1":        {Type: disk, Probe: awaitDeadline, HealAfter: -1},
		"has a check already":    {Type: network, Probe: awaitDeadline},
	} {
		testkit.ErrorContains(t, r.AddCheck(c), want)
	}
	testkit.ErrorContains(t, r.Set(condition.Condition{Type: network, Status: yes}), "has a check")
	r.check(r.Set(healthyDisk))
}

func TestEachResultOfAProbeHasItsStatusReasonAndMetric(t *testing.T) {
	for _, c := range []struct {
		check        condition.Check
		want, result string
		seconds      float64
	}{
		{condition.Check{Probe: returns(nil)}, "False CheckPassed ", "passed", 0},
		{condition.Check{Probe: returns(nil), Healthy: yes}, "True CheckPassed ", "passed", 0},
		{condition.Check{Probe: returns(errBroken)}, "True CheckFailed sda is broken", "failed", 0},
		{condition.Check{Probe: returns(errBroken), Healthy: yes, Reason: "Broken"}, "False Broken sda is broken", "failed", 0},
		{condition.Check{Probe: returns(context.DeadlineExceeded)}, "True CheckFailed context deadline exceeded", "failed", 0},
		{condition.Check{Probe: returns(fmt.Errorf("sda: %w", condition.ErrUnknown))}, "Unknown CheckInconclusive sda: the check could not tell", "inconclusive", 0},
		{condition.Check{Probe: awaitDeadline}, "Unknown CheckTimedOut The probe took more than 10s", "timed_out", 10},
		{condition.Check{Probe: awaitDeadline, Timeout: time.Second}, "Unknown CheckTimedOut The probe took more than 1s", "timed_out", 1},
		{condition.Check{Probe: func(ctx context.Context) error { return clock.Sleep(ctx, clock.Real{}, 3*time.Second) }}, "False CheckPassed ", "passed", 3},
		{condition.Check{Probe: func(context.Context) error { panic("oops") }}, "Unknown CheckPanicked panic: oops", "panicked", 0},
		{condition.Check{Probe: func(context.Context) error { runtime.Goexit(); return nil }}, "Unknown CheckPanicked panic: runtime.Goexit was called", "panicked", 0},
	} {
		inBubble(t, condition.Options{}, func(r *rig) {
			c.check.Type = disk
			r.addCheck(c.check)
			synctest.Sleep(time.Hour)
			equal(r.t, "results before Run", r.metric("check_results_total"), 0)
			equal(r.t, "durations before Run", r.metric("check_duration_seconds_count"), 0)
			r.run()
			synctest.Sleep(time.Duration(c.seconds) * time.Second)
			got := r.server.stored(disk)
			equal(r.t, "stored", fmt.Sprint(got.Status, " ", got.Reason, " ", got.Message), c.want)
			equal(r.t, "results", r.metric("check_results_total"), 1)
			equal(r.t, c.result, r.metric("check_results_total", c.result), 1)
			equal(r.t, "seconds", r.metric("check_duration_seconds_sum"), c.seconds)
			equal(r.t, "is logged", len(r.log.Containing("A probe panicked")) == 1, c.result == "panicked")
			r.check(r.Err())

			synctest.Sleep(3 * every)
			equal(r.t, "later results", r.metric("check_results_total", c.result), 4)
			r.wantWrites(1)
			if problems, err := testutil.GatherAndLint(r.registry); err != nil || len(problems) > 0 {
				r.t.Errorf("lint: %v, %v", problems, err)
			}
		})
	}
}

// statusesAfter runs a probe that passes (p), fails (f) or cannot tell (u) as script says.
// It returns the first letter of the status on the Node after each call, or - for none.
func statusesAfter(t *testing.T, check condition.Check, had corev1.ConditionStatus, script string) (statuses string) {
	t.Helper()
	inBubble(t, condition.Options{}, func(r *rig) {
		if had != "" {
			r.server.put(check.Type, had)
		}
		calls, called := 0, make(chan struct{}, 1)
		check.Probe = func(context.Context) error {
			calls++
			called <- struct{}{}
			return map[byte]error{'f': errBroken, 'u': condition.ErrUnknown}[script[calls-1]]
		}
		r.addCheck(check)
		// The first result comes before the Node has been read.
		r.server.breakWatch(errForbidden)
		r.server.inject(r.server.slow(time.Millisecond))
		r.run()
		for range script {
			<-called
			synctest.Sleep(10 * time.Millisecond)
			statuses += string(r.server.stored(check.Type).Status + "-")[:1]
		}
	})
	return statuses
}

func TestOnlyEnoughResultsChangeTheStatus(t *testing.T) {
	for _, c := range []struct {
		had          corev1.ConditionStatus
		script, want string
	}{
		{no, "ffpffpfffpfpp", "FFFFFFFFTTTTF"},
		{yes, "pfpp", "TTTF"}, // a sick node does not look healthy after a restart
		{"", "ffp", "--F"},
		{"", "fff", "--T"},
		{"", "p", "F"},
		{no, "uupuuupp", "FFFFFUUF"},
		{yes, "uufuuu", "TTTTTU"},
		{no, "fufuf", "FFFUT"},
		{"", "ufu", "--U"},
		{unknown, "ffpfff", "UUUUUT"},
	} {
		check := condition.Check{Type: disk, FailAfter: 3, HealAfter: 2}
		equal(t, fmt.Sprintf("from %q, after %s", c.had, c.script), statusesAfter(t, check, c.had, c.script), c.want)
	}
}

func TestACheckThatCannotTellLeavesNetworkUnavailableTrue(t *testing.T) {
	check := condition.Check{Type: corev1.NodeNetworkUnavailable}
	equal(t, "from True", statusesAfter(t, check, yes, "uupufu"), "TTFUTT")
	equal(t, "from nothing", statusesAfter(t, check, "", "u"), "U")

	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(check.Type, yes)
		r.run()
		check.Probe = awaitDeadline
		r.addCheck(check)
		synctest.Sleep(time.Hour)
		r.wantStored(check.Type, yes)
		equal(r.t, "reason", r.server.stored(check.Type).Reason, "CheckTimedOut")
	})
}

func TestARestartKeepsTheConditionUntilTheFirstVerdictWhichIsNoTransition(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, yes)
		r.addCheck(condition.Check{Type: disk, FailAfter: 3, Probe: func(context.Context) error {
			time.Sleep(5 * time.Second)
			return errBroken
		}})
		r.run()
		equal(r.t, "before the verdict", r.server.stored(disk), left(disk, yes))
		equal(r.t, "List", r.List()[0].Status, yes)
		synctest.Sleep(5 * time.Second)
		got := r.server.stored(disk)
		equal(r.t, "message", got.Message, errBroken.Error())
		equal(r.t, "transition time", got.LastTransitionTime, longAgo)
		equal(r.t, "heard", r.heard.String(), "")
	})
}

func TestAProbeThatIgnoresItsContextHoldsUpNothingAndIsNotCalledAgain(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		var calls atomic.Int32
		release := make(chan struct{})
		defer close(release)
		deaf := condition.Check{Type: disk, Probe: func(context.Context) error {
			calls.Add(1)
			<-release
			return nil
		}}
		r.server.put(disk, no)
		r.addCheck(deaf)
		r.addCheck(condition.Check{Type: network, Probe: returns(nil)})
		r.run()
		synctest.Sleep(10 * time.Second)
		equal(r.t, "reason", r.server.stored(disk).Reason, "CheckTimedOut")
		synctest.Sleep(20 * every)
		equal(r.t, "later reason", r.server.stored(disk).Reason, "CheckStuck")
		equal(r.t, "stuck rounds", r.metric("check_results_total", "stuck"), 20)
		equal(r.t, "durations", r.metric("check_duration_seconds_count", string(disk)), 1)
		equal(r.t, "the other check went on", r.metric("check_results_total", "passed") >= 21, true)

		r.check(r.Release(disk))
		r.addCheck(deaf)
		synctest.Sleep(10 * every)
		equal(r.t, "calls", calls.Load(), 1)

		release <- struct{}{}
		r.wantStored(disk, unknown) // an answer so late says nothing of now
		synctest.Sleep(every)
		equal(r.t, "calls once it has returned", calls.Load(), 2)

		start := time.Now()
		r.check(r.stop())
		equal(r.t, "time to stop", time.Since(start), 2*time.Second)
	})
}

func TestAProbeThatUsesItsWholePeriodIsNotTakenForStuck(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.addCheck(condition.Check{Type: disk, Every: 4 * time.Second, Probe: func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Millisecond)
			return nil
		}})
		synctest.Sleep(time.Minute)
		equal(r.t, "stuck rounds", r.metric("check_results_total", "stuck"), 0)
		equal(r.t, "message", r.server.stored(disk).Message, "The probe took more than 4s")
	})
}

func TestStoppingEndsAProbeWaitsForItAndIsNoVerdict(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.put(disk, no)
		r.run()
		r.addCheck(condition.Check{Type: disk, Probe: func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Second)
			return ctx.Err()
		}})
		start := time.Now()
		r.check(r.stop())
		equal(r.t, "time to stop", time.Since(start), time.Second)
		r.wantWrites(0)
		equal(r.t, "results", r.metric("check_results_total"), 0)
	})
}

func TestRemoveAndReleaseEndACheckAndItsMetrics(t *testing.T) {
	for want, end := range map[corev1.ConditionStatus]func(*condition.Manager, corev1.NodeConditionType) error{
		"": (*condition.Manager).Remove, yes: (*condition.Manager).Release,
	} {
		inBubble(t, condition.Options{}, func(r *rig) {
			var calls atomic.Int32
			r.run()
			r.addCheck(condition.Check{Type: disk, Probe: func(context.Context) error { calls.Add(1); return errBroken }})
			r.check(end(r.Manager, disk))
			synctest.Sleep(time.Hour)
			r.wantStored(disk, want)
			equal(r.t, "calls", calls.Load(), 1)
			for series := range testkit.Metrics(r.t, r.registry) {
				equal(r.t, series, strings.Contains(series, "_check_"), false)
			}
			r.set(disk, no)
			r.addCheck(condition.Check{Type: disk, Probe: returns(errBroken)})
			r.wantStored(disk, yes)
		})
	}
}

func TestChecksThatStartTogetherSpreadOutAndKeepTheirPeriod(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		calls := make([][]time.Time, 250)
		for i := range calls {
			r.addCheck(condition.Check{Type: corev1.NodeConditionType(fmt.Sprint("T", i)), FailAfter: 100, Probe: func(context.Context) error {
				calls[i] = append(calls[i], time.Now())
				return errBroken
			}})
		}
		start := time.Now()
		r.run()
		synctest.Sleep(4 * every)
		r.check(r.stop())
		var thirds []time.Time
		for _, at := range calls {
			if len(at) != 5 || at[0] != start || at[1].Sub(at[0]) < every/2 || at[2].Sub(at[1]) < every/2 || at[3].Sub(at[2]) != every {
				r.t.Fatalf("calls at %v", at)
			}
			thirds = append(thirds, at[2])
		}
		slices.SortFunc(thirds, time.Time.Compare)
		if n := busiest(thirds, every/2); n > 175 { // 125 on average
			r.t.Errorf("%d of %d probed in one half of the period", n, len(calls))
		}
	})
}

func TestEachStepOfAFakeClockByThePeriodOrMoreIsOneCall(t *testing.T) {
	clk := clocktest.NewFake(time.Now())
	inBubble(t, condition.Options{Clock: clk}, func(r *rig) {
		r.run()
		r.addCheck(condition.Check{Type: disk, Probe: returns(nil)})
		for i, step := range []time.Duration{every, every, every, 100 * every, every} {
			clk.Step(step)
			synctest.Wait()
			equal(r.t, "calls", r.metric("check_results_total", "passed"), float64(i+2))
		}
	})
}

func TestBeforeTheNodeIsReadAVerdictCountsAtOnceOrAtTheFinalFlush(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.server.breakWatch(errInternal)
		r.server.inject(failWith(errInternal))
		r.run()
		r.addCheck(condition.Check{Type: network, Probe: returns(condition.ErrUnknown)})
		r.addCheck(condition.Check{Type: corev1.NodeNetworkUnavailable, Probe: returns(errBroken)})
		equal(r.t, "decided", len(r.List()), 2)
		testkit.ErrorContains(r.t, r.Set(r.List()[0]), "has a check")
		r.check(r.Release(network))
		r.check(r.Release(corev1.NodeNetworkUnavailable))

		r.addCheck(condition.Check{Type: disk, Probe: returns(nil), HealAfter: 2})
		equal(r.t, "undecided", len(r.List()), 0)
		r.server.inject(nil)
		r.check(r.stop())
		r.wantStored(disk, no)
	})
}

func TestACheckThatIsReleasedBeforeRunIsNeverCalled(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.addCheck(condition.Check{Type: disk, Probe: func(context.Context) error {
			r.t.Error("the probe was called")
			return nil
		}})
		r.check(r.Release(disk))
		r.run()
	})
}

func TestTheShortestPeriodWorks(t *testing.T) {
	inBubble(t, condition.Options{}, func(r *rig) {
		r.run()
		r.addCheck(condition.Check{Type: disk, Probe: returns(nil), Every: 1})
		synctest.Sleep(3)
		equal(r.t, "calls", r.metric("check_results_total", "passed"), 4)
	})
}

// lateTimers is a clock whose time can run ahead of its timers.
type lateTimers struct {
	clock.Real
	ahead atomic.Int64
}

func (c *lateTimers) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

func (c *lateTimers) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

func TestAProbeThatSeesItsDeadlineBeforeItsContextDoesHasTimedOut(t *testing.T) {
	clk := new(lateTimers)
	inBubble(t, condition.Options{Clock: clk}, func(r *rig) {
		r.run()
		r.addCheck(condition.Check{Type: disk, Timeout: time.Second, Probe: func(context.Context) error {
			time.Sleep(time.Second / 4)
			clk.ahead.Store(int64(3 * time.Second / 4))
			return os.ErrDeadlineExceeded // as from a connection that was given the deadline
		}})
		synctest.Sleep(time.Second / 2)
		equal(r.t, "reason", r.server.stored(disk).Reason, "CheckTimedOut")
	})
}
