package httpbackoff

import (
	"runtime"
	"testing"

	"github.com/nodekit/nodekit/internal/testkit"
)

// This test is inside the package so that it needs no goroutine for each line.

func TestManyLinesAtOnceLeaveNoMemoryBehind(t *testing.T) {
	const count = 20_000
	waiting, before := new(lines), testkit.LiveHeap()
	for part := range uint64(count) {
		waiting.join(key{part: part}, 0)
	}
	for part := range uint64(count) {
		waiting.leave(key{part: part})
	}
	if kept := testkit.LiveHeap() - before; kept > 200_000 {
		t.Errorf("%d bytes kept", kept)
	}
	runtime.KeepAlive(waiting)
}
