package workqueuectl_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/workqueuectl"
)

const (
	modelWorkers  = 2
	modelAttempts = 4
)

// A model is the controller's rules, with no thought for speed.
type model struct {
	now        time.Time
	keys       []*modelKey
	fast, slow []*modelKey
	passedOver int
}

type modelKey struct {
	key
	running, slow, forgotten bool
	afterRun                 []func() // the adds that came during the run
	failures                 int
	addAt, rerunAt           time.Time
}

func (m *model) isQueued(k *modelKey) bool {
	return slices.Contains(m.fast, k) || slices.Contains(m.slow, k)
}

func (m *model) dequeue(k *modelKey) {
	is := func(other *modelKey) bool { return other == k }
	m.fast, m.slow = slices.DeleteFunc(m.fast, is), slices.DeleteFunc(m.slow, is)
}

func (m *model) enqueue(k *modelKey, slow bool) {
	m.dequeue(k)
	if k.slow, k.rerunAt = slow, (time.Time{}); slow {
		m.slow = append(m.slow, k)
	} else {
		m.fast = append(m.fast, k)
	}
}

func (m *model) add(k *modelKey, slow, now bool) {
	switch {
	case k.running:
		k.afterRun = append(k.afterRun, func() { m.add(k, slow, now) })
	case m.isQueued(k):
		if k.slow && !slow {
			m.enqueue(k, false)
		}
	case k.failures > 0 && !now:
		k.slow = k.slow && slow
	default:
		m.enqueue(k, slow)
	}
}

func (m *model) forget(k *modelKey) {
	m.dequeue(k)
	*k = modelKey{key: k.key, running: k.running, forgotten: k.running}
}

func (m *model) replace(k *modelKey) {
	k.failures, k.forgotten = 0, k.running
	m.add(k, false, true)
}

func (m *model) addAfter(k *modelKey, d time.Duration) {
	if due := m.now.Add(d); k.addAt.IsZero() || due.Before(k.addAt) {
		k.addAt = due
	}
}

func (m *model) finish(k *modelKey, end ending) {
	switch {
	case k.forgotten:
	case end.err == nil && end.RequeueAfter > 0:
		k.failures, k.rerunAt = 0, m.now.Add(end.RequeueAfter)
	case end.err == nil, backoff.IsPermanent(end.err), k.failures+1 == modelAttempts:
		k.failures = 0
	default:
		k.rerunAt = m.now.Add(max(time.Second<<k.failures, end.RequeueAfter))
		k.failures++
	}
	k.running, k.forgotten = false, false
	for _, add := range k.afterRun {
		add()
	}
	k.afterRun = nil
}

// advance moves on by d, or to the first timer if that is sooner.
func (m *model) advance(d time.Duration) time.Duration {
	for _, k := range m.keys {
		for _, due := range []time.Time{k.addAt, k.rerunAt} {
			if !due.IsZero() {
				d = min(d, due.Sub(m.now))
			}
		}
	}
	m.now = m.now.Add(d)
	for _, k := range m.keys {
		if k.rerunAt.Equal(m.now) {
			m.enqueue(k, k.slow)
		}
		if k.addAt.Equal(m.now) {
			k.addAt = time.Time{}
			m.add(k, false, false)
		}
	}
	return d
}

func (m *model) running() []*modelKey {
	return slices.DeleteFunc(slices.Clone(m.keys), func(k *modelKey) bool { return !k.running })
}

// dispatch gives keys to the free workers, and returns their names.
func (m *model) dispatch() (started []string) {
	for len(m.running()) < modelWorkers && len(m.fast)+len(m.slow) > 0 {
		lane := m.fast
		if len(m.slow) > 0 {
			if m.passedOver++; len(m.fast) == 0 || m.passedOver == 8 {
				lane, m.passedOver = m.slow, 0
			}
		}
		k := lane[0]
		m.dequeue(k)
		k.running, started = true, append(started, k.Name)
	}
	return started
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
	case k.failures > 0, k.addAt.IsZero(), !k.rerunAt.IsZero() && k.rerunAt.Before(k.addAt):
		status.NextAttempt = k.rerunAt
	default:
		status.NextAttempt = k.addAt
	}
	return status
}

type ending struct {
	result
	err error
}

// A trial does the same random things to a controller and to the model.
type trial struct {
	*rig
	model    model
	random   *rand.Rand
	informer *stubInformer
	endings  map[key]chan ending
}

// delay is random to the nanosecond, so that no two timers tie.
func (t *trial) delay() time.Duration {
	return 1 + time.Duration(t.random.Int64N(int64(5*time.Second)))
}

func (t *trial) act() {
	m := &t.model
	k := m.keys[t.random.IntN(len(m.keys))]
	old := pod(k.Name, "1", 1)
	switch t.random.IntN(18) {
	case 0, 1:
		t.Add(k.key)
		m.add(k, false, false)
	case 2:
		t.AddNow(k.key)
		m.add(k, false, true)
	case 3:
		d := t.delay()
		t.AddAfter(k.key, d)
		m.addAfter(k, d)
	case 4:
		t.Forget(k.key)
		m.forget(k)
	case 5, 6:
		t.informer.OnUpdate(old, old)
		m.add(k, true, false)
	case 7:
		t.informer.OnUpdate(old, withGeneration(pod(k.Name, "1", 2), 2))
		m.add(k, false, true)
	case 8:
		t.informer.OnDelete(old)
		m.replace(k)
	case 9, 10:
		t.step(m.advance(t.delay()))
	default:
		t.endARun()
	}
}

func (t *trial) endARun() {
	running := t.model.running()
	if len(running) == 0 {
		return
	}
	k, end := running[t.random.IntN(len(running))], ending{}
	end.err = []error{nil, nil, errBoom, errBoom, errBoom, errBoom, backoff.Permanent(errBoom)}[t.random.IntN(7)]
	if t.random.IntN(3) == 0 {
		end.RequeueAfter = t.delay()
	}
	t.endings[k.key] <- end
	t.model.finish(k, end)
}

func (t *trial) compare() {
	t.wantCalls(t.model.dispatch()...)
	for _, k := range t.model.keys {
		got, want := t.Status(k.key), t.model.status(k)
		got.NextAttempt, want.NextAttempt = got.NextAttempt.UTC(), want.NextAttempt.UTC()
		if got != want {
			t.Fatalf("Status(%v) = %+v, want %+v", k.key, got, want)
		}
	}
}

func TestRandomUseAgreesWithASimpleModel(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			onEveryClock(t, func(r *rig) {
				trial := &trial{rig: r, model: model{now: r.clock.Now()}, random: rand.New(rand.NewPCG(seed, 0)), endings: map[key]chan ending{}}
				for i := range 3 + 4*seed {
					k := named(fmt.Sprint(i))
					trial.model.keys, trial.endings[k] = append(trial.model.keys, &modelKey{key: k}), make(chan ending)
				}
				opts := options{Workers: modelWorkers, MaxAttempts: modelAttempts, Retry: exact}
				trial.informer = r.watchSelf(opts, func(ctx context.Context, k key) (result, error) {
					select {
					case end := <-trial.endings[k]:
						return end.result, end.err
					case <-ctx.Done():
						return result{}, nil
					}
				})
				trial.informer.list()
				for range 800 {
					trial.act()
					trial.compare()
					r.step(trial.model.advance(trial.delay() / 1000))
					trial.compare()
				}
			})
		})
	}
}
