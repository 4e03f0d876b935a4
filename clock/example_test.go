package clock_test

import (
	"context"
	"fmt"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
)

// The step counts whether it comes before the sleeper has started or after.
func ExampleSleepUntil() {
	ctx, clk := context.Background(), clocktest.NewFake(time.Now())

	deadline, woke := clk.Now().Add(time.Hour), make(chan error)
	go func() { woke <- clock.SleepUntil(ctx, clk, deadline) }()
	clk.Step(time.Hour)
	fmt.Println(<-woke)
	// Output: <nil>
}

func ExampleWithTimeout() {
	clk := clocktest.NewFake(time.Now())
	ctx, cancel := clock.WithTimeout(context.Background(), clk, time.Minute)
	defer cancel()

	clk.Step(time.Minute)
	fmt.Println(ctx.Err())
	// Output: context deadline exceeded
}
