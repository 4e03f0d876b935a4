package condition

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/errlog"
)

const (
	// requestTimeout is just over the 34 seconds for which the API server works on a
	// patch. It allows a webhook 30 of them.
	requestTimeout = 35 * time.Second
	// watchRetryInterval keeps frequent writes from causing as many refused watches.
	watchRetryInterval = time.Minute
)

var finalRetry = backoff.Policy{Initial: 250 * time.Millisecond}

// A writer sends the requests that the schedule asks for. One goroutine uses it at a time.
type writer struct {
	shared     *shared
	nodes      Client
	nodeName   string
	retryWatch func()

	retryWatchAt  time.Time
	errorLog      errlog.Limiter
	loggedProblem string // empty after a recovery
}

// run sends each request when it is due, until ctx ends. The requests have a context
// of their own, so that one in flight can finish.
func (w *writer) run(ctx, requests context.Context) {
	alarm := clock.NewAlarm(w.shared.clock)
	for failed := false; ctx.Err() == nil; {
		w.logProblem(klog.FromContext(ctx), failed)

		w.shared.lock()
		s, now := &w.shared.state, w.shared.clock.Now()
		if dueAt := s.dueAt(now); now.Before(dueAt) {
			wakeAt := earlier(dueAt, s.wanted.nextExpiry)
			w.shared.unlock()
			w.shared.wakeWriter.wait(ctx.Done(), alarm, wakeAt)
			failed = false
			continue
		}
		req := s.begin(now)
		w.shared.unlock()
		failed = w.send(requests, req)
	}
}

// logProblem logs a problem that has not been logged yet, or that a request has just run into again.
func (w *writer) logProblem(log klog.Logger, again bool) {
	w.shared.lock()
	s, now := &w.shared.state, w.shared.clock.Now()
	problem := cmp.Or(s.schedule.problem(now), s.observed.watchErr)
	searching := s.schedule.search != nil
	w.shared.unlock()

	switch {
	case searching: // its result will say more
	case problem == nil:
		w.loggedProblem = ""
		w.errorLog.Recovered(log, "Node conditions are in step again")
	case again || problem.Error() != w.loggedProblem:
		if w.errorLog.Error(log, now, problem, "Node conditions are out of step") {
			w.loggedProblem = problem.Error()
		}
	}
}

// finalFlush stores what is left, whatever the limits and the backoff say.
func (w *writer) finalFlush(ctx context.Context) error {
	s := &w.shared.state
	w.shared.lock()
	tickets := s.schedule.flush()
	w.shared.unlock()
	for failures := 0; ; {
		w.shared.lock()
		if done, err := flushed(tickets); done {
			w.shared.unlock()
			return err
		}
		req := s.begin(w.shared.clock.Now())
		w.shared.unlock()

		w.send(ctx, req)
		w.shared.lock()
		err, searching := s.schedule.outage.err, s.schedule.search != nil
		w.shared.unlock()
		if err == nil || searching {
			continue
		}
		failures++
		hopeless := apierrors.IsNotFound(err) || mayBeRefusal(err)
		if hopeless || clock.Sleep(ctx, w.shared.clock, max(finalRetry.Delay(failures), retryAfter(err))) != nil {
			return err
		}
	}
}

// send makes a request, gives the outcome to the state, and reports whether it failed.
func (w *writer) send(ctx context.Context, req request) (failed bool) {
	node, err := w.patch(ctx, req)
	var tryWatch bool
	w.shared.update(func(s *state) {
		now := w.shared.clock.Now()
		if err != nil {
			failed = true
			s.fail(req, err, now)
			return
		}
		// What has let this request through, such as a new role, may let the watch through too.
		tryWatch = !s.observed.watching && s.observed.watchFailed && (s.schedule.outage.err != nil || !now.Before(w.retryWatchAt))
		if tryWatch {
			w.retryWatchAt = now.Add(watchRetryInterval)
		}
		failures := s.schedule.counts.failures
		s.succeed(req, snapshotOf(node), now)
		failed = s.schedule.counts.failures > failures
	})
	if tryWatch {
		w.retryWatch()
	}
	return failed
}

func (w *writer) patch(ctx context.Context, req request) (*corev1.Node, error) {
	patch, err := req.patch()
	if err != nil {
		return nil, err
	}
	ctx, cancel := clock.WithTimeout(ctx, w.shared.clock, requestTimeout)
	defer cancel()
	return patchStatus(ctx, w.nodes, w.nodeName, patch)
}
