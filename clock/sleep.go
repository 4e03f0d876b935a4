package clock

import (
	"context"
	"time"
)

// Sleep waits until d has passed on c. If ctx ends first, or has ended already,
// it returns the context's error.
func Sleep(ctx context.Context, c Clock, d time.Duration) error {
	return SleepUntil(ctx, c, c.Now().Add(d))
}

// SleepUntil waits until c reaches t. If ctx ends first, or has ended already,
// it returns the context's error.
func SleepUntil(ctx context.Context, c Clock, t time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	alarm := NewAlarm(c)
	defer alarm.Stop()
	alarm.Set(t)
	select {
	case <-alarm.C():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
