package backoff

import (
	"testing"
	"time"
)

// These tests are inside the package so that they can choose the random draw.

func TestTheDrawIsAShareOfTheJitter(t *testing.T) {
	policy := Policy{Initial: time.Minute, Jitter: 0.5}.complete()
	for draw, want := range map[uint16]time.Duration{0: time.Minute, 1 << 15: 45 * time.Second} {
		if got := (streak{failures: 1, draw: draw}).delay(&policy); got != want {
			t.Errorf("a draw of %d gives %v, want %v", draw, got, want)
		}
	}
}

func TestAnAttemptJoinsAFailureThatCameAfterAReset(t *testing.T) {
	policy := Policy{}.complete()
	before, meanwhile := streak{failures: 1, draw: 1}, streak{failures: 1, draw: 2}
	if got := meanwhile.afterAttempt(&policy, time.Second, before); got != (streak{failedAt: time.Second, failures: 1, draw: 2}) {
		t.Errorf("got %+v, want the same delay from a later time", got)
	}
}
