package backoff_test

import (
	"context"
	"testing"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/bench"
)

func BenchmarkBackoffRetryThatSucceeds(b *testing.B) {
	keys, ctx := newBackoff(b, backoff.Options{Policy: policy}), b.Context()
	for b.Loop() {
		if err := keys.Retry(ctx, "key", func(context.Context) error { return nil }); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkClockSetAndStop(b *testing.B) {
	deadline := time.Now().Add(time.Hour)
	bench.Impl(b, "nodekit", 1, func(b *testing.B) {
		b.Helper()
		for alarm := clock.NewAlarm(clock.Real{}); b.Loop(); {
			alarm.Set(deadline)
			alarm.Stop()
		}
	})
	bench.Impl(b, "time.Timer", 1, func(b *testing.B) {
		b.Helper()
		for timer := time.NewTimer(time.Hour); b.Loop(); {
			timer.Reset(time.Until(deadline))
			timer.Stop()
		}
	})
}
