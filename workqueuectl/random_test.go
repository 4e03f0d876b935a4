package workqueuectl_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nodekit/nodekit/backoff"
	"github.com/nodekit/nodekit/workqueuectl"
)

// A trial does the same random things to a controller and to the model.
type trial struct {
	*rig
	model    model
	random   *rand.Rand
	informer *stubInformer
	endings  map[key]chan ending
}

func newTrial(r *rig, seed uint64, used map[string]bool) *trial {
	unlimited := workqueuectl.Rate{PerSecond: workqueuectl.Unlimited}
	opts := options{
		Workers: modelWorkers, MaxAttempts: modelAttempts,
		Retry:     backoff.Policy{Initial: time.Second, Max: modelRetryMax, Jitter: backoff.NoJitter},
		RetryRate: []workqueuectl.Rate{{PerSecond: 0.125, Burst: 2}, {PerSecond: 0.5, Burst: 1}, unlimited}[seed%3],
		Rate:      []workqueuectl.Rate{unlimited, {PerSecond: 2, Burst: 3}}[seed%2],
	}
	t := &trial{rig: r, random: rand.New(rand.NewPCG(seed, 0)), endings: map[key]chan ending{}, model: model{
		now: r.clock.Now(), lanes: map[string][]*modelKey{}, passedOver: map[string]int{}, used: used,
		runs: newModelBucket(opts.Rate), retries: newModelBucket(opts.RetryRate),
	}}
	for i := range 3 + 2*seed {
		k := named(fmt.Sprint(i))
		t.model.keys, t.endings[k] = append(t.model.keys, &modelKey{key: k}), make(chan ending)
	}
	t.informer = r.watchSelf(opts, func(ctx context.Context, k key) (result, error) {
		select {
		case end := <-t.endings[k]:
			return end.result, end.err
		case <-ctx.Done():
			return result{}, nil
		}
	})
	t.informer.list()
	return t
}

// delay is random to the nanosecond, so that no two timers tie.
func (t *trial) delay() time.Duration {
	return 1 + time.Duration(t.random.Int64N(int64(5*time.Second)))
}

func (t *trial) act() {
	m := &t.model
	k := m.keys[t.random.IntN(len(m.keys))]
	old := pod(k.Name, "1", 1)
	switch t.random.IntN(22) {
	case 0, 1:
		t.Add(k.key)
		m.add(k, "change")
	case 2, 3:
		t.informer.OnUpdate(old, pod(k.Name, "1", 2))
		m.add(k, "change")
	case 4:
		t.AddNow(k.key)
		m.add(k, "now")
	case 5:
		d := t.delay()
		t.AddAfter(k.key, d)
		m.addAfter(k, d)
	case 6:
		t.Forget(k.key)
		m.forget(k)
	case 7, 8:
		t.informer.OnUpdate(old, old)
		m.add(k, "resync")
	case 9:
		t.informer.OnUpdate(old, withGeneration(pod(k.Name, "1", 2), 2))
		m.add(k, "generation")
	case 10:
		t.informer.OnDelete(old)
		m.replace(k)
	case 11, 12, 13, 14:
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
	errs := []error{nil, nil, errBoom, errBoom, errBoom, errBoom, backoff.Permanent(errBoom), backoff.RetryAfter(errBoom, t.delay())}
	end.err = errs[t.random.IntN(len(errs))]
	if t.random.IntN(3) == 0 {
		end.RequeueAfter = t.delay()
	}
	t.endings[k.key] <- end
	t.model.finish(k, end)
}

func (t *trial) compare() {
	// Two workers that start together may note their calls in either order.
	got, want := slices.Sorted(slices.Values(t.takeCalls())), slices.Sorted(slices.Values(t.model.dispatch()))
	if !slices.Equal(got, want) {
		t.Fatalf("%q began to run, want %q", got, want)
	}
	t.wantLen(t.model.len())
	for _, k := range t.model.keys {
		got, want := t.Status(k.key), t.model.status(k)
		if got.State != want.State || got.Failures != want.Failures || !got.NextAttempt.Equal(want.NextAttempt) || !errors.Is(got.LastError, want.LastError) {
			t.Fatalf("Status(%v) = %+v, want %+v", k.key, got, want)
		}
	}
}

func TestRandomUseAgreesWithASimpleModel(t *testing.T) {
	used := map[string]bool{}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			onEveryClock(t, func(r *rig) {
				trial := newTrial(r, seed, used)
				for range 800 {
					trial.act()
					trial.compare()
					r.step(trial.model.advance(trial.delay() / 1000))
					trial.compare()
				}
			})
		})
	}
	if len(used) < 8 {
		t.Errorf("of the model's 8 special rules, the trials reached only %q", slices.Sorted(maps.Keys(used)))
	}
}
