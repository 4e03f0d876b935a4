package bench

import (
	"fmt"
	"runtime"
	"testing"
)

// OnCPUs runs a benchmark on one CPU and then on two.
func OnCPUs(b *testing.B, run func(b *testing.B, cpus int)) {
	b.Helper()
	for _, cpus := range []int{1, 2} {
		b.Run(fmt.Sprintf("cpus=%d", cpus), func(b *testing.B) { run(b, cpus) })
	}
}

// Impl runs one side of a comparison on that many CPUs. The limit is set here,
// since package testing sets its own before each benchmark.
func Impl(b *testing.B, name string, cpus int, run func(*testing.B)) {
	b.Helper()
	b.Run("impl="+name, func(b *testing.B) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cpus))
		run(b)
	})
}
