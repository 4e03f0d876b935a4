package clocktest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"testing"
	"time"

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
