package workqueuectl_test

import (
	"slices"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/workqueuectl"
)

const (
	modelWorkers  = 2
	modelAttempts = 4
	modelRetryMax = 8 * time.Second
)

// A model is the controller's rules, with no thought for speed.
type model struct {
	now           time.Time
	keys          []*modelKey
	lanes         map[string][]*modelKey
	passedOver    map[string]int
	runs, retries modelBucket
	used          map[string]bool // the rules that a trial has reached
}

type modelKey struct {
	key
	lane                     string // that it is in, or was last taken from
	running, slow, forgotten bool
	began                    time.Time
	afterRun                 []string // the adds that came during the run
	addAt, rerunAt           time.Time
	modelFailure
}

type modelFailure struct {
	failures, streak                       int
	dropped, early                         bool
	failedAt, retryAt, notBefore, loneFrom time.Time
}

// A modelBucket holds tokens as the time that it takes to earn them.
type modelBucket struct{ cost, capacity, credit time.Duration }

func newModelBucket(rate workqueuectl.Rate) modelBucket {
	cost := time.Duration(float64(time.Second) / rate.PerSecond)
	return modelBucket{cost, cost * time.Duration(rate.Burst), cost * time.Duration(rate.Burst)}
}

func (b *modelBucket) earn(d time.Duration) { b.credit = min(b.credit+d, b.capacity) }

func (b *modelBucket) has(tokens int) bool { return b.credit >= time.Duration(tokens)*b.cost }

func takesRetryToken(lane string) bool { return lane == "early" || lane == "retries" }

func (k *modelKey) mayBeOwnWrite(at time.Time) bool { return at.Sub(k.failedAt) < time.Second }

func (m *model) isQueued(k *modelKey) bool { return slices.Contains(m.lanes[k.lane], k) }

func (m *model) dequeue(k *modelKey) {
	m.lanes[k.lane] = slices.DeleteFunc(m.lanes[k.lane], func(other *modelKey) bool { return other == k })
}

func (m *model) enqueue(k *modelKey, lane string) {
	if !m.isQueued(k) || k.lane != lane {
		m.dequeue(k)
		k.lane, k.rerunAt, m.lanes[lane] = lane, time.Time{}, append(m.lanes[lane], k)
	}
}

// add takes one of "resync", "timer", "change", "generation" and "now".
func (m *model) add(k *modelKey, why string) {
	if k.running {
		k.afterRun = append(k.afterRun, why)
		return
	}
	if k.dropped && (why == "now" || !k.mayBeOwnWrite(m.now)) {
		k.modelFailure = modelFailure{}
	}
	k.slow = k.slow && why == "resync"
	switch {
	case k.streak > 0 && why != "now":
		m.addToFailing(k, why)
	case why != "resync":
		m.enqueue(k, "fast")
	case !m.isQueued(k):
		k.slow = true
		m.enqueue(k, "slow")
	}
}

func (m *model) addToFailing(k *modelKey, why string) {
	switch {
	case k.dropped:
		m.used["an event just after a drop"] = true
		k.dropped, k.rerunAt = false, k.retryAt
	case k.mayBeOwnWrite(m.now):
		m.used["an own write"] = true
	case why == "generation":
		m.used["a new generation"] = true
		m.bringForward(k, m.now)
	case why == "change" && m.now.Before(k.loneFrom):
		m.used["a stream"] = true
		k.loneFrom = m.now.Add(modelRetryMax)
	case why == "change":
		m.used["a lone change"] = true
		k.loneFrom = m.now.Add(modelRetryMax)
		m.bringForward(k, k.notBefore)
	}
	m.rerunIfDue(k)
}

func (m *model) bringForward(k *modelKey, to time.Time) {
	if k.early = true; !m.isQueued(k) {
		k.rerunAt = earliest(k.rerunAt, to)
	} else if k.lane == "retries" {
		m.used["a change while the limit holds a retry"] = true
		m.enqueue(k, "early")
	}
}

func (m *model) rerunIfDue(k *modelKey) {
	switch {
	case k.rerunAt.IsZero() || k.rerunAt.After(m.now):
	case k.early:
		m.enqueue(k, "early")
	case k.streak > 0:
		m.enqueue(k, "retries")
	case k.slow:
		m.enqueue(k, "slow")
	default:
		m.enqueue(k, "fast")
	}
}

func (m *model) forget(k *modelKey) {
	m.dequeue(k)
	*k = modelKey{key: k.key, lane: k.lane, running: k.running, forgotten: k.running}
}

func (m *model) replace(k *modelKey) {
	k.modelFailure, k.forgotten = modelFailure{}, k.running
	m.add(k, "now")
}

func (m *model) addAfter(k *modelKey, d time.Duration) { k.addAt = earliest(k.addAt, m.now.Add(d)) }

// earliest ignores a zero time.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

type ending struct {
	result
	err error
}

func (m *model) finish(k *modelKey, end ending) {
	if end.err == nil && takesRetryToken(k.lane) {
		m.used["a token given back"] = true
		m.retries.earn(m.retries.cost)
		if k.lane == "early" && m.passedOver["retries"] > 0 {
			m.passedOver["retries"]--
		}
	}
	switch {
	case k.forgotten:
	case end.err != nil:
		m.fail(k, end)
	case end.RequeueAfter > 0:
		k.modelFailure, k.rerunAt = modelFailure{}, m.now.Add(end.RequeueAfter)
	default:
		k.modelFailure = modelFailure{}
	}
	adds := k.afterRun
	k.running, k.forgotten, k.afterRun = false, false, nil
	if slices.Contains(adds, "now") {
		m.add(k, "now")
	}
	for _, why := range adds {
		m.add(k, why)
	}
}

func (m *model) fail(k *modelKey, end ending) {
	asked, _ := backoff.RetryDelay(end.err)
	delay := max(min(time.Second<<min(k.streak, 10), modelRetryMax), asked)
	k.failures, k.streak, k.early = k.failures+1, k.streak+1, false
	k.failedAt, k.retryAt, k.notBefore = m.now, m.now.Add(delay), m.now.Add(asked)

	changed := slices.ContainsFunc(k.afterRun, func(why string) bool { return why != "resync" && why != "timer" })
	if soon := m.now.Add(2 * time.Second); changed && k.loneFrom.After(k.began) && k.loneFrom.Before(soon) {
		k.loneFrom = soon
	}
	if k.dropped = backoff.IsPermanent(end.err) || k.failures == modelAttempts; k.dropped {
		k.failures = 0
	} else {
		k.rerunAt = m.now.Add(max(delay, end.RequeueAfter))
	}
}

// advance moves on by d, or to the first timer or token if that is sooner.
func (m *model) advance(d time.Duration) time.Duration {
	for _, k := range m.keys {
		if due := earliest(k.addAt, k.rerunAt); !due.IsZero() {
			d = min(d, due.Sub(m.now))
		}
	}
	for _, bucket := range []modelBucket{m.runs, m.retries} {
		if !bucket.has(1) {
			d = min(d, bucket.cost-bucket.credit)
		}
	}
	m.now = m.now.Add(d)
	m.runs.earn(d)
	m.retries.earn(d)
	for _, k := range m.keys {
		m.rerunIfDue(k)
		if k.addAt.Equal(m.now) {
			k.addAt = time.Time{}
			m.add(k, "timer")
		}
	}
	return d
}

func (m *model) running() []*modelKey {
	return slices.DeleteFunc(slices.Clone(m.keys), func(k *modelKey) bool { return !k.running })
}

// nextLane returns the lane whose turn it is, or "".
func (m *model) nextLane() string {
	able := func(lanes ...string) []string {
		return slices.DeleteFunc(lanes, func(lane string) bool {
			return len(m.lanes[lane]) == 0 || takesRetryToken(lane) && !m.retries.has(1)
		})
	}
	var starving []string
	for _, lane := range able("slow", "retries", "early") {
		if m.passedOver[lane]++; m.passedOver[lane] >= 8 {
			m.used["a starving lane"] = true
			starving = append(starving, lane)
		}
	}
	lane := slices.Concat(starving, able("fast", "early", "slow", "retries"), []string{""})[0]
	m.passedOver[lane] = 0
	return lane
}

// dispatch gives keys to the free workers, and returns their names.
func (m *model) dispatch() (started []string) {
	for len(m.running()) < modelWorkers && m.runs.has(1) {
		lane := m.nextLane()
		if lane == "" {
			break
		}
		if m.runs.credit -= m.runs.cost; takesRetryToken(lane) {
			m.retries.credit -= m.retries.cost
		}
		k := m.lanes[lane][0]
		m.dequeue(k)
		k.running, k.began, started = true, m.now, append(started, k.Name)
	}
	return started
}

func (m *model) len() int {
	retries := len(m.lanes["early"]) + len(m.lanes["retries"])
	for !m.retries.has(retries) {
		retries--
	}
	return len(m.lanes["fast"]) + len(m.lanes["slow"]) + retries
}

func (m *model) status(k *modelKey) workqueuectl.Status {
	status := workqueuectl.Status{State: workqueuectl.Waiting, Failures: k.failures}
	if k.failures > 0 {
		status.LastError = errBoom
	}
	switch {
	case k.running:
		status.State = workqueuectl.Running
	case m.isQueued(k):
		status.State = workqueuectl.Queued
	case k.addAt.IsZero() && k.rerunAt.IsZero():
		status.State = workqueuectl.Idle
	case k.dropped && k.mayBeOwnWrite(k.addAt):
		status.NextAttempt = k.retryAt
	case k.streak > 0 && !k.dropped:
		status.NextAttempt = k.rerunAt
	default:
		status.NextAttempt = earliest(k.addAt, k.rerunAt)
	}
	return status
}
