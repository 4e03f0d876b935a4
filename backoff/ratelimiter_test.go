package backoff_test

import (
	"testing"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock/clocktest"
	"github.com/nodekit/nodekit/internal/testkit"
)

func TestRateLimiterRemembersAKeyUntilForget(t *testing.T) {
	b, clk := newBackoff[string](t, exact)
	limiter := b.RateLimiter()
	for tries := range 5 {
		expect(t, "NumRequeues", limiter.NumRequeues("a"), tries)
		expect(t, "When", limiter.When("a"), time.Second<<tries)
		clk.Step(24 * time.Hour) // behind a backlog
		expect(t, "Len", b.Len(), 1)
	}
	limiter.Forget("a")
	expect(t, "NumRequeues after Forget", limiter.NumRequeues("a"), 0)
	expect(t, "Len after Forget", b.Len(), 0)
}

func TestRateLimiterSharesItsCountsWithTheBackoff(t *testing.T) {
	b, clk := newBackoff[string](t, exact)
	limiter := b.RateLimiter()
	b.Next("recent")
	b.Next("expired")
	expect(t, "When after Next", limiter.When("recent"), 2*time.Second)
	expect(t, "Delay", b.Delay("recent"), 2*time.Second)
	expect(t, "Remaining", b.Remaining("recent"), 0)

	clk.Step(2 * time.Minute)
	b.Len() // cleans now, so that the next call still finds the expired key
	clk.Step(1)
	expect(t, "When after the key has expired", limiter.When("expired"), time.Second)
	clk.Step(time.Hour)
	expect(t, "Next after When", b.Next("recent"), 4*time.Second)
	expect(t, "When once more", limiter.When("expired"), 2*time.Second)
}

func TestAtMaxKeysAKeyOfTheRateLimiterMakesRoomLast(t *testing.T) {
	b := mustNew[string](t, backoff.Options{Policy: exact, Clock: clocktest.NewFake(start), MaxKeys: 2})
	limiter := b.RateLimiter()
	limiter.When("queued")
	b.Next("polled")
	limiter.When("second")
	expect(t, "the queued key", limiter.NumRequeues("queued"), 1)
	expect(t, "the polled key", b.Delay("polled"), 0)
	limiter.When("third")
	expect(t, "Len", b.Len(), 2)
}

func TestWhenDoesNotReadTheClock(t *testing.T) {
	clk := &testkit.CountingClock{Fake: clocktest.NewFake(start)}
	b := mustNew[string](t, backoff.Options{Clock: clk})
	b.RateLimiter().When("a")
	b.RateLimiter().When("a")
	b.Next("b") // shows that readings are counted
	expect(t, "readings", clk.Readings, 1)
}
