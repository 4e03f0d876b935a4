package workqueuectl_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekit/nodekit/internal/testkit"
	"github.com/nodekit/nodekit/workqueuectl"
)

// Single calls on a controller that holds many delayed keys. The peers have no
// way to cancel or look up a key, or to drain and go on.
func BenchmarkControllerCalls(b *testing.B) {
	for _, size := range []int{100_000} {
		keys, registry := makeKeys(size, stringKey), prometheus.NewRegistry()
		c, err := workqueuectl.New("bench", func(context.Context, string) (workqueuectl.Result, error) {
			return workqueuectl.Result{}, nil
		}, workqueuectl.Options[string]{Registerer: registry})
		testkit.Check(b, err)
		delay := func(i int) { c.AddAfter(keys[i], time.Hour+time.Duration(i*37%1000)*time.Second) }
		for i := range keys {
			delay(i)
		}

		for _, op := range []struct {
			name string
			call func(i int) error
		}{
			{"Status", func(i int) error { return c.Status(keys[i]).LastError }},
			{"scrape", func(int) error { _, err := registry.Gather(); return err }},
			{"Forget+AddAfter", func(i int) error { c.Forget(keys[i]); delay(i); return nil }},
			{"AddNow", func(i int) error { c.AddNow(keys[i]); return nil }}, // last: it leaves the keys queued
		} {
			b.Run(fmt.Sprintf("call=%s/keys=%d", op.name, size), func(b *testing.B) {
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if err := op.call(i % size); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
