package condition

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
	"github.com/nodekit/nodekit/internal/panics"
)

// checks runs a Manager's checks. shared.mu guards its maps and start.
type checks struct {
	shared  *shared
	metrics *metrics

	byType map[corev1.NodeConditionType]*checker
	// calls has a channel for each probe that is running, which is closed when it
	// returns. It outlives a check, so that the next of that type waits for the call too.
	calls map[corev1.NodeConditionType]chan struct{}
	start func(*checker) // nil until Run

	loops    sync.WaitGroup
	panicLog errlog.Limiter
}

// A checker is one check.
type checker struct {
	Check
	stop  context.CancelFunc // nil until it is started
	tally tally              // used only by its goroutine
}

func newChecks(shared *shared, metrics *metrics) *checks {
	return &checks{
		shared: shared, metrics: metrics,
		byType: map[corev1.NodeConditionType]*checker{},
		calls:  map[corev1.NodeConditionType]chan struct{}{},
	}
}

// add needs the lock.
func (cs *checks) add(check Check) {
	c := &checker{Check: check}
	cs.byType[c.Type] = c
	cs.metrics.addCheck(c.Type)
	if cs.start != nil {
		cs.start(c)
	}
}

// remove ends the check of a type, if it has one. It needs the lock.
func (cs *checks) remove(typ corev1.NodeConditionType) {
	if c := cs.byType[typ]; c != nil {
		delete(cs.byType, typ)
		cs.metrics.removeCheck(typ)
		if c.stop != nil {
			c.stop()
		}
	}
}

// startAll runs each check until ctx ends, also those that are added later.
func (cs *checks) startAll(ctx context.Context) {
	cs.shared.lock()
	defer cs.shared.unlock()
	cs.start = func(c *checker) {
		ctx, stop := context.WithCancel(ctx)
		c.stop = stop
		cs.loops.Go(func() { cs.loop(ctx, c) })
	}
	for _, c := range cs.byType {
		cs.start(c)
	}
}

// awaitCalls waits for the probes that are still running, until ctx ends. The loops
// must have ended.
func (cs *checks) awaitCalls(ctx context.Context) {
	cs.shared.lock()
	calls := slices.Collect(maps.Values(cs.calls))
	cs.shared.unlock()
	for _, returned := range calls {
		select {
		case <-returned:
		case <-ctx.Done():
		}
	}
}

func (cs *checks) loop(ctx context.Context, c *checker) {
	clk := cs.shared.clock
	// Two periods that are each shorter by this much put the third call at any point of
	// the period, and yet no two calls come so close that one blip could fail both.
	shortenBy := rand.N(c.Every/2 + 1)
	for round, due := 0, clk.Now(); clock.SleepUntil(ctx, clk, due) == nil; round++ {
		began := clk.Now()
		due = due.Add(began.Sub(due).Truncate(c.Every)).Add(c.Every) // missed rounds are not made up for
		if round < 2 {
			due = due.Add(-shortenBy)
		}
		r, message, took := cs.probe(ctx, c)
		v := c.tally.judge(&c.Check, r, message)

		cs.shared.lock()
		if ctx.Err() == nil && cs.shared.phase == accepting {
			cs.metrics.recordCheck(c.Type, r, took)
			wanted := &cs.shared.state.wanted
			wanted.judge(wanted.byType[c.Type], &v, clk.Now())
		}
		cs.shared.unlock()
	}
}

// probe makes one call, once the last has returned. It gives up when ctx ends.
func (cs *checks) probe(ctx context.Context, c *checker) (r result, message string, took time.Duration) {
	returned := cs.claimCall(ctx, c)
	if returned == nil {
		return stuck, "The probe ignores its timeout, and has not returned", 0
	}
	clk := cs.shared.clock
	began := clk.Now()
	ctx, cancel := clock.WithTimeout(ctx, clk, c.Timeout)
	defer cancel()

	var text string // read only after a result has come
	outcome := panics.Go(func() error {
		defer cs.endCall(c.Type, returned)
		err := c.Probe(ctx)
		if err != nil {
			text = err.Error() // the user's code too, so it may panic or hang
		}
		return err
	})
	var err error
	select {
	case err = <-outcome:
	case <-ctx.Done():
	}
	took = clk.Since(began)

	// A probe may see its deadline pass a moment before the context says so.
	if ctx.Err() != nil || took >= c.Timeout {
		return timedOut, fmt.Sprintf("The probe took more than %v", c.Timeout), c.Timeout
	}
	if crash, ok := errors.AsType[panics.Error](err); ok {
		cs.panicLog.Error(klog.FromContext(ctx), clk.Now(), err, "A probe panicked", "type", c.Type, "stack", crash.Stack)
		return panicked, crash.Message, took
	}
	switch {
	case err == nil:
		return passed, "", took
	case errors.Is(err, ErrUnknown):
		return inconclusive, text, took
	default:
		return failed, text, took
	}
}

// claimCall returns the channel of a new call. It returns nil if ctx ends, or if the
// last call of that type does not return within the check's timeout.
func (cs *checks) claimCall(ctx context.Context, c *checker) chan struct{} {
	cs.shared.lock()
	last := cs.calls[c.Type]
	cs.shared.unlock()
	if last != nil {
		waiting, cancel := clock.WithTimeout(ctx, cs.shared.clock, c.Timeout)
		defer cancel()
		select {
		case <-last:
		case <-waiting.Done():
		}
	}

	cs.shared.lock()
	defer cs.shared.unlock()
	if cs.calls[c.Type] != nil || ctx.Err() != nil {
		return nil
	}
	cs.calls[c.Type] = make(chan struct{})
	return cs.calls[c.Type]
}

func (cs *checks) endCall(typ corev1.NodeConditionType, call chan struct{}) {
	cs.shared.lock()
	defer cs.shared.unlock()
	delete(cs.calls, typ)
	close(call)
}
