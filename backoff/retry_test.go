package backoff_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	utilsfake "k8s.io/utils/clock/testing"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/clock/clocktest"
)

var errBroken = errors.New("broken")

func TestRetry(t *testing.T) {
	for _, tc := range []struct {
		name      string
		results   []error
		tries     []int
		want      []error
		wantDelay int
	}{
		{"success resets the key", []error{errBroken, errBroken, errBroken, nil}, []int{0, 1, 3, 7}, []error{nil}, 0},
		{"a permanent error ends it", []error{errBroken, fmt.Errorf("x: %w", backoff.Permanent(errBroken))}, []int{0, 1}, []error{errBroken}, 1},
		{
			"an error that is permanent only in part does not",
			[]error{errors.Join(backoff.Permanent(errBroken), errBroken), nil},
			[]int{0, 1}, []error{nil}, 0,
		},
		{
			"the later of RetryAfter and the delay holds",
			[]error{backoff.RetryAfter(errBroken, 70*time.Second), backoff.RetryAfter(errBroken, time.Second), nil},
			[]int{0, 70, 72}, []error{nil}, 0,
		},
		{
			"the context ends it with the last failure",
			[]error{errors.New("first"), backoff.RetryAfter(errBroken, time.Hour)},
			[]int{0, 1}, []error{context.DeadlineExceeded, errBroken}, 2,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Second)
				defer cancel()
				b, began := mustNew[string](t, backoff.Options{Policy: exact}), time.Now()
				var tries []int
				err := b.Retry(ctx, "a", func(context.Context) error {
					tries = append(tries, int(time.Since(began)/time.Second))
					return tc.results[len(tries)-1]
				})
				for _, want := range tc.want {
					if !errors.Is(err, want) {
						t.Errorf("got %v, want %v", err, want)
					}
				}
				if !slices.Equal(tries, tc.tries) {
					t.Errorf("tried at %v, want %v", tries, tc.tries)
				}
				expect(t, "Delay", b.Delay("a"), seconds(tc.wantDelay))
			})
		})
	}
}

func TestACancelledTryDoesNotCountAndIsNotRepeated(t *testing.T) {
	b, _ := newBackoff[string](t, exact)
	ctx, cancel := context.WithCancel(t.Context())
	tries := 0
	try := func(context.Context) error {
		tries++
		cancel()
		return errBroken
	}
	if err := b.Retry(ctx, "a", try); !errors.Is(err, context.Canceled) || !errors.Is(err, errBroken) {
		t.Errorf("got %v, want both errors", err)
	}
	expect(t, "with an ended context", b.Retry(ctx, "a", try), context.Canceled)
	expect(t, "tries", tries, 1)
	expect(t, "Len", b.Len(), 0)
}

func TestWhenTheContextEndsRetryReportsTheFailureThatSaysMost(t *testing.T) {
	interrupted := fmt.Errorf("dialling: %w", context.Canceled)
	for _, tc := range []struct {
		results []error // the context ends during the last
		want    error
	}{
		{[]error{errBroken, interrupted}, errBroken},
		{[]error{errors.New("first"), errBroken}, errBroken},
		{[]error{interrupted}, interrupted},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			tries := 0
			err := mustNew[string](t, backoff.Options{}).Retry(ctx, "a", func(context.Context) error {
				if tries++; tries == len(tc.results) {
					cancel()
				}
				return tc.results[tries-1]
			})
			if !errors.Is(err, context.Canceled) || !errors.Is(err, tc.want) {
				t.Errorf("after %v: got %v, want the context's error and %v", tc.results, err, tc.want)
			}
		})
	}
}

func TestWaitFollowsItsKeyOnEitherFakeClock(t *testing.T) {
	type fakeClock interface {
		clock.Clock
		Step(time.Duration)
	}
	for _, clk := range []fakeClock{clocktest.NewFake(start), utilsfake.NewFakeClock(start)} {
		synctest.Test(t, func(t *testing.T) {
			b := mustNew[string](t, backoff.Options{Policy: exact, Clock: clk})
			ctx, cancel := context.WithCancel(t.Context())
			done := make(chan error, 1)
			failAndWait := func() {
				b.Next("a")
				go func() { done <- b.Wait(ctx, "a") }()
				synctest.Wait()
			}

			failAndWait()
			b.Next("a")
			clk.Step(2*time.Second - 1)
			synctest.Wait()
			expect(t, "waits ended before the second delay", len(done), 0)
			clk.Step(1)
			expect(t, "after the delay", <-done, nil)

			failAndWait()
			b.Reset("a")
			expect(t, "after Reset", <-done, nil)

			failAndWait()
			cancel()
			expect(t, "after cancel", <-done, context.Canceled)
		})
	}
}

func TestTriesThatWereInFlightTogetherCountAsOneFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := mustNew[string](t, backoff.Options{Policy: exact}), time.Now()
		var callers sync.WaitGroup
		for caller := range 12 {
			callers.Go(func() {
				var tries []time.Duration
				err := b.Retry(t.Context(), "a", func(context.Context) error {
					if tries = append(tries, time.Since(began)); len(tries) > 3 {
						return nil
					}
					time.Sleep(time.Duration(caller+1) * time.Millisecond)
					return errBroken
				})
				// Each delay counts from the last of the twelve failures.
				want := []time.Duration{0, 1012 * time.Millisecond, 3024 * time.Millisecond, 7036 * time.Millisecond}
				if err != nil || !slices.Equal(tries, want) {
					t.Errorf("tried at %v and returned %v, want %v", tries, err, want)
				}
			})
		}
		callers.Wait()
	})
}

func TestATryCountsIfItsKeyStartedOverMeanwhile(t *testing.T) {
	for name, meanwhile := range map[string]func(*backoff.Backoff[string]){
		"reset":   func(b *backoff.Backoff[string]) { b.Reset("a") },
		"expired": func(b *backoff.Backoff[string]) { b.Next("a"); time.Sleep(time.Hour) },
		"expired, but still stored": func(b *backoff.Backoff[string]) {
			b.Next("a")
			time.Sleep(2 * time.Minute)
			b.Len() // cleans now, and so not again soon
			time.Sleep(time.Nanosecond)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := mustNew[string](t, backoff.Options{Policy: exact})
			b.Next("a")
			var failedAt time.Time
			_ = b.Retry(t.Context(), "a", func(context.Context) error {
				if !failedAt.IsZero() {
					return nil
				}
				meanwhile(b)
				failedAt = time.Now()
				return errBroken
			})
			expect(t, name, time.Since(failedAt), time.Second)
		})
	}
}

func TestRetryNeverSpins(t *testing.T) {
	for name, tc := range map[string]struct {
		policy backoff.Policy
		key    float64
		want   time.Duration // for four failures
	}{
		"Disabled":                  {backoff.Policy{Initial: time.Hour, Disabled: true}, 1, 400 * time.Millisecond},
		"Disabled, a short Initial": {backoff.Policy{Initial: time.Millisecond, Disabled: true}, 1, 4 * time.Millisecond},
		"NaN":                       {exact, math.NaN(), 15 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, began, tries := mustNew[float64](t, backoff.Options{Policy: tc.policy}), time.Now(), 0
			err := b.Retry(t.Context(), tc.key, func(context.Context) error {
				if tries++; tries > 4 {
					return nil
				}
				return errBroken
			})
			expect(t, name, err, nil)
			expect(t, name, time.Since(began), tc.want)
			expect(t, "Len", b.Len(), 0)
		})
	}
}
