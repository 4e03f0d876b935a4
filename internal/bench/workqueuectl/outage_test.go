package workqueuectl_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	outageKeys = 5000
	callTime   = time.Millisecond
)

var (
	outages     = []time.Duration{10 * time.Second, time.Minute, 10 * time.Minute}
	outageSides = []impl[string]{nodekit[string](), clientGo[string](), controllerRuntime[string]()}
)

const outageReport = "recovered in %f s, after %f retries that failed"

// Every key fails until the outage ends. Each side has its default options, which
// means one worker, and each call takes callTime. Time is synctest's.
func TestOutage(t *testing.T) {
	for _, outage := range outages {
		for _, side := range outageSides {
			t.Run(fmt.Sprint(outage, ",", side.name), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var failures, successes atomic.Int64
					end, recovered := time.Now().Add(outage), make(chan struct{})
					queue := side.start(t, config{workers: 1}, func() error {
						time.Sleep(callTime)
						if time.Now().Before(end) {
							failures.Add(1)
							return errFailed
						}
						if successes.Add(1) == outageKeys {
							close(recovered)
						}
						return nil
					})
					for _, key := range makeKeys(outageKeys, stringKey) {
						queue.Add(key)
					}
					select {
					case <-recovered:
						t.Logf(outageReport, time.Since(end).Seconds(), float64(failures.Load()-outageKeys))
					case <-time.After(time.Hour):
						t.Errorf("only %d keys have recovered", successes.Load())
					}
				})
			})
		}
	}
}

// The peers' limits run on package time, so only synctest can skip their waits.
// It cannot be used from a benchmark, so this runs TestOutage in another process.
func BenchmarkControllerOutage(b *testing.B) {
	for _, outage := range outages {
		for _, side := range outageSides {
			b.Run(fmt.Sprintf("outage=%v/impl=%s", outage, side.name), func(b *testing.B) {
				var seconds, retries float64
				for b.Loop() {
					test := fmt.Sprintf("-test.run=^TestOutage$/^%v,%s$", outage, side.name)
					output, err := exec.CommandContext(b.Context(), os.Args[0], test, "-test.v").CombinedOutput()
					_, report, _ := strings.Cut(string(output), ": ")
					if _, scanErr := fmt.Sscanf(report, outageReport, &seconds, &retries); err != nil || scanErr != nil {
						b.Fatalf("%v, %v:\n%s", err, scanErr, output)
					}
				}
				b.ReportMetric(seconds, "recovery-sec")
				b.ReportMetric(retries, "retries")
			})
		}
	}
}
