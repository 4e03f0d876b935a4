package feed

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestTheDelayAfterEachOutcome(t *testing.T) {
	const longest, shortest = 30 * time.Second, 500 * time.Millisecond
	for name, c := range map[string]struct {
		failures int
		resumed  bool
		lasted   time.Duration
		err      error
		atMost   time.Duration // and at least half of it
		then     int           // failures
	}{
		"a normal end":                     {20, true, time.Second, nil, 0, 0},
		"a first early end":                {0, true, time.Second - 1, nil, 0, 1},
		"a second early end":               {1, true, time.Second - 1, nil, 2 * shortest, 2},
		"a first error":                    {0, true, 0, broken(), shortest, 1},
		"an error soon after others":       {20, true, 30*time.Second - 1, broken(), longest, 21},
		"an error after a long watch":      {20, true, 30 * time.Second, broken(), shortest, 1},
		"expiry of a resumed watch":        {20, true, 0, expired(), 0, 20},
		"a first expiry just after a list": {0, false, 0, expired(), 0, 1},
		"expiry after every list":          {20, false, 0, expired(), longest, 21},
	} {
		p := pacer{failures: c.failures}
		if delay := p.next(c.resumed, c.lasted, c.err); delay > c.atMost || delay < c.atMost/2 || p.failures != c.then {
			t.Errorf("%s: got %v and %d failures, want %v to %v and %d", name, delay, p.failures, c.atMost/2, c.atMost, c.then)
		}
	}
}

func TestRetryAfterCountsForAMinuteAtMost(t *testing.T) {
	if delay := new(pacer).next(false, 0, apierrors.NewTooManyRequests("busy", 3600)); delay < time.Minute || delay > 61*time.Second {
		t.Errorf("got %v, want a minute", delay)
	}
}
