// Package testkit has the helpers that the tests of several packages share.
package testkit

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
)

// Main is the body of a TestMain. It fails the run if a test has left a goroutine
// that nothing can wake.
func Main(m *testing.M) {
	code := m.Run()
	if stacks := leakedGoroutines(); stacks != "" && code == 0 {
		fmt.Fprintln(os.Stderr, "FAIL: goroutines have leaked:", stacks)
		code = 1
	}
	os.Exit(code)
}

func leakedGoroutines() string {
	var stacks strings.Builder
	profile := pprof.Lookup("goroutineleak")
	if err := profile.WriteTo(&stacks, 1); err != nil { // this also does the search
		return err.Error()
	}
	if profile.Count() == 0 {
		return ""
	}
	return stacks.String()
}

// Check fails the test at once if err is not nil.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// ErrorContains fails the test unless err has each of the texts in it.
func ErrorContains(tb testing.TB, err error, texts ...string) {
	tb.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			tb.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}

// Start calls run in the background. stop ends its context and returns its error.
// If the test never calls stop, its end does, and an error then fails it.
func Start(ctx context.Context, tb testing.TB, run func(context.Context) error) (stop func() error) {
	tb.Helper()
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- run(ctx) }()
	var once sync.Once
	var err error
	end := func() {
		cancel()
		err = <-result
	}
	tb.Cleanup(func() {
		once.Do(func() {
			if end(); err != nil {
				tb.Errorf("Run: %v", err)
			}
		})
	})
	return func() error {
		once.Do(end)
		return err
	}
}

// LiveHeap returns the bytes that are in use after garbage collection.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first moves what is in a sync.Pool aside, and the second frees it
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
