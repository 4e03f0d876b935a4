package clocktest_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	utilsclock "k8s.io/utils/clock"

	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func ExampleFake() {
	clk := clocktest.NewFake(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC))
	woke := make(chan time.Time)
	go func() { woke <- <-clk.After(time.Hour) }()

	if err := clk.BlockUntil(context.Background(), 1); err != nil {
		log.Fatal(err)
	}
	clk.Step(time.Hour)
	fmt.Println((<-woke).Format(time.Kitchen))
	// Output: 1:00PM
}

func TestBlockUntilEndsWithItsContext(t *testing.T) {
	clk := clocktest.NewFake(time.Time{})
	clk.NewTimer(1)
	clk.NewTimer(1).Stop()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := clk.BlockUntil(ctx, 2); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBlockUntilWaitsForEveryTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clk, done := clocktest.NewFake(time.Time{}), make(chan error, 1)
		go func() { done <- clk.BlockUntil(t.Context(), 3) }()
		for pending := range 3 {
			if synctest.Wait(); len(done) > 0 {
				t.Fatalf("returned with %d timers pending", pending)
			}
			clk.NewTimer(1)
		}
		testkit.Check(t, <-done)
	})
}

func TestATickerWithNoPeriodNeverTicks(t *testing.T) {
	clk := clocktest.NewFake(time.Time{})
	ticker := clk.NewTicker(0)
	defer ticker.Stop()
	if clk.Step(time.Hour); len(ticker.C()) > 0 {
		t.Error("it ticked")
	}
}

func TestTheTimersThatAreNotStoppedFireByDeadlineAndThenByArming(t *testing.T) {
	clk, random := clocktest.NewFake(time.Time{}), rand.New(rand.NewPCG(1, 0))
	type arming struct {
		deadline time.Duration
		number   int
	}
	var fired, want []arming
	var toStop []utilsclock.Timer
	for number := range 100 {
		this := arming{time.Duration(1 + random.IntN(10)), number}
		if timer := clk.AfterFunc(this.deadline, func() { fired = append(fired, this) }); random.IntN(2) == 0 {
			toStop = append(toStop, timer)
		} else {
			want = append(want, this)
		}
	}
	for _, timer := range toStop {
		timer.Stop()
	}
	clk.Step(10)
	slices.SortStableFunc(want, func(a, b arming) int { return cmp.Compare(a.deadline, b.deadline) })
	if !slices.Equal(fired, want) {
		t.Errorf("fired %v, want %v", fired, want)
	}
}

func TestALongStepSkipsTheTicksThatItDrops(t *testing.T) {
	clk := clocktest.NewFake(time.Time{})
	ticks := clk.Tick(1)
	clk.Step(1000 * time.Hour)
	<-ticks
	clk.Step(1)
	if tick := <-ticks; !tick.Equal(clk.Now()) {
		t.Errorf("a tick of %v at %v", tick, clk.Now())
	}
}

func TestConcurrentStepsAddUp(t *testing.T) {
	clk := clocktest.NewFake(time.Time{})
	var steppers sync.WaitGroup
	for range 8 {
		steppers.Go(func() {
			for range 100 {
				clk.AfterFunc(1, func() { clk.Step(1) })
				clk.Step(1)
			}
		})
	}
	steppers.Wait()
	if moved := clk.Since(time.Time{}); moved != 1600 {
		t.Errorf("moved by %v", moved)
	}
}

func TestWakeAfterWaitsForTheEndOfTheStepOrTheNextCallback(t *testing.T) {
	clk := clocktest.NewFake(time.Time{})
	var calls []string
	note := func(name string) func() {
		return func() { calls = append(calls, fmt.Sprint(name, " at ", clk.Since(time.Time{}))) }
	}
	clk.WakeAfter(4, note("last"))
	clk.WakeAfter(1, note("first"))
	clk.AfterFunc(2, note("callback"))
	clk.WakeAfter(3, note("stopped")).Stop()
	clk.Step(10)
	if want := []string{"first at 2ns", "callback at 2ns", "last at 10ns"}; !slices.Equal(calls, want) {
		t.Errorf("got %q, want %q", calls, want)
	}
}
