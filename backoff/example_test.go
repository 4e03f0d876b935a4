package backoff_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock/clocktest"
)

// A loop that visits its keys anyway asks whether each one is free.
func Example() {
	clk := clocktest.NewFake(time.Now())
	pulls, err := backoff.New[string](backoff.Options{
		Policy: backoff.Policy{Initial: time.Second, Max: time.Minute, Jitter: backoff.NoJitter},
		Clock:  clk,
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 4 {
		if left := pulls.Remaining("nginx"); left > 0 {
			fmt.Println("skipped, with", left, "left")
		} else {
			fmt.Println("failed; the delay is", pulls.Next("nginx"))
		}
		clk.Step(time.Second)
	}
	// Output:
	// failed; the delay is 1s
	// failed; the delay is 2s
	// skipped, with 1s left
	// failed; the delay is 4s
}

func ExampleBackoff_Retry() {
	ctx, replies := context.Background(), []string{"busy", "busy", "no such volume"}
	attach := func(context.Context) error {
		reply := replies[0]
		replies = replies[1:]
		fmt.Println("reply:", reply)
		if reply != "busy" {
			return backoff.Permanent(errors.New(reply))
		}
		return errors.New(reply)
	}

	volumes, err := backoff.New[string](backoff.Options{Policy: backoff.Policy{Initial: time.Millisecond}})
	if err != nil {
		log.Fatal(err)
	}
	err = volumes.Retry(ctx, "vol-1", attach)
	fmt.Println("gave up:", err)
	// Output:
	// reply: busy
	// reply: busy
	// reply: no such volume
	// gave up: no such volume
}

func ExampleBackoff_RateLimiter() {
	names, err := backoff.New[string](backoff.Options{})
	if err != nil {
		log.Fatal(err)
	}
	queue := workqueue.NewTypedRateLimitingQueue[string](names.RateLimiter())
	defer queue.ShutDown()

	queue.AddRateLimited("default/web")
	fmt.Println(queue.NumRequeues("default/web"), "failure")
	// Output: 1 failure
}
