package workqueuectl

import (
	"context"
	"sync"
	"time"

	"github.com/nodekit/nodekit/clock"
	"github.com/nodekit/nodekit/internal/index"
	"github.com/nodekit/nodekit/workqueuectl/internal/queue"
)

// A stage is how far a dispatcher has got.
type stage uint8

const (
	collecting stage = iota // it takes adds, but no worker runs yet
	working
	stopping // it ignores adds and starts no runs
	stopped
)

// While there are runs under way, their ages are checked every auditPeriod. One
// that has gone on for longRun is named in the log, once.
const (
	auditPeriod = time.Second
	longRun     = 30 * time.Second
)

// A dispatcher gives the queue a lock and a clock, and hands its keys to workers.
//
// mu guards the fields below it. The user's handlers and loggers are never called
// while it is held.
type dispatcher[K comparable] struct {
	hasher     index.Hasher[K]
	clock      clock.Clock
	epoch      time.Time    // what a queue.Instant counts from
	timesSteps bool         // see stamp
	alarm      *clock.Alarm // Run calls tick when it rings

	turnstile sync.Mutex // guards nothing: see lock
	mu        sync.Mutex
	queue     queue.Queue[K]
	stats     stats
	stage     stage

	expectsLists bool // there are informers
	hasLists     bool // they have all delivered their initial lists

	ready   sync.Cond // idle workers wait here
	idle    int       // how many
	waking  bool      // one of them is on its way, and will wake the next if need be
	alarmAt queue.Instant
	auditAt queue.Instant
	drained chan struct{} // closed once the queue is drained; nil unless Drain waits
}

func newDispatcher[K comparable](opts *Options[K]) *dispatcher[K] {
	_, isReal := opts.Clock.(clock.Real)
	d := &dispatcher[K]{
		hasher:     index.NewHasher[K](),
		clock:      opts.Clock,
		epoch:      opts.Clock.Now(),
		timesSteps: opts.Registerer != nil || !isReal,
		alarm:      clock.NewAlarm(opts.Clock),
		alarmAt:    queue.Never,
		auditAt:    queue.Never,
	}
	d.queue = queue.New[K](queue.Config{
		Rate: queue.Rate(opts.Rate), RetryRate: queue.Rate(opts.RetryRate), LoneAfter: opts.Retry.Max, Now: d.now,
	})
	d.ready.L = &d.mu
	return d
}

func (d *dispatcher[K]) now() queue.Instant { return queue.Instant(d.clock.Since(d.epoch)) }

func (d *dispatcher[K]) timeOf(t queue.Instant) time.Time { return d.epoch.Add(time.Duration(t)) }

// stamp is now for a step in a key's life. Reading the system's clock would be a
// third of a key's cost, so it is left out unless metrics need it. Any other clock
// is always read: it may jump, and then an audit could not tell how old a run is.
func (d *dispatcher[K]) stamp() queue.Instant {
	if d.timesSteps {
		return d.now()
	}
	return queue.Untimed
}

// lock is d.mu.Lock for the hot paths. Contenders line up at the turnstile, so
// that mu has one waiter at most. With many waiters a mutex hands itself from
// goroutine to goroutine, which costs several times as much as a key.
func (d *dispatcher[K]) lock() {
	if !d.mu.TryLock() {
		d.turnstile.Lock()
		d.mu.Lock()
		d.turnstile.Unlock()
	}
}

// unlock ends a change to the queue. Most changes concern nobody, and skip the call of wake.
func (d *dispatcher[K]) unlock() {
	if d.idle > 0 && !d.waking || d.drained != nil || min(d.queue.NextWake(), d.auditAt) < d.alarmAt {
		d.wake()
	}
	d.mu.Unlock()
}

// wake tells whoever a change concerns: a worker, the alarm, or Drain.
func (d *dispatcher[K]) wake() {
	if d.idle > 0 && !d.waking && d.queue.Ready() {
		d.waking = true
		d.ready.Signal()
	}
	if due := min(d.queue.NextWake(), d.auditAt); due < d.alarmAt && (d.stage == working || d.stage == stopping) {
		d.alarmAt = due
		d.alarm.Set(d.timeOf(due))
	}
	if d.drained != nil && d.queue.Drained() && !d.awaitsLists() {
		close(d.drained)
		d.drained = nil
	}
}

// awaitsLists reports whether an initial list is still to come. The lock is held.
func (d *dispatcher[K]) awaitsLists() bool { return d.expectsLists && !d.hasLists }

func (d *dispatcher[K]) expectInitialList() {
	d.lock()
	defer d.unlock()
	d.expectsLists = true
}

func (d *dispatcher[K]) enter(next stage) {
	d.lock()
	defer d.unlock()
	d.stage = next
	switch next {
	case working:
		d.hasLists = true
	case stopping:
		d.ready.Broadcast()
	case stopped:
		d.alarm.Stop()
	}
}

func (d *dispatcher[K]) add(key K, why queue.Cause) {
	hash, now := d.hasher.Hash(key), d.stamp()
	d.lock()
	if d.stage < stopping {
		d.queue.Add(hash, key, why, now)
	}
	d.unlock()
}

// addAll adds in one step, so that a key which appears twice runs once.
func (d *dispatcher[K]) addAll(why queue.Cause, keys []K) {
	now := d.stamp()
	d.lock()
	defer d.unlock()
	if d.stage >= stopping {
		return
	}
	for _, key := range keys {
		d.queue.Add(d.hasher.Hash(key), key, why, now)
	}
}

// addFromRun has key's run schedule another, unless key was forgotten meanwhile. It
// counts during the stop too, so that the key is among those left over.
func (d *dispatcher[K]) addFromRun(key K, why queue.Cause) {
	hash := d.hasher.Hash(key)
	d.lock()
	defer d.unlock()
	d.queue.AddFromRun(hash, key, why)
}

// A verdict is what follows from a run, and how to count it.
type verdict struct {
	queue.Verdict
	outcome outcome
}

// exchange finishes run, if it is active, and waits to start another in its place.
// It does both under one lock. It returns false once stop has ended.
func (d *dispatcher[K]) exchange(stop context.Context, run *queue.Run[K], v *verdict) bool {
	now := d.stamp()
	finished := now
	if now == queue.Untimed && v.Delay > 0 {
		finished = d.now() // or the queue would read the clock under the lock
	}
	d.lock()
	if run.Active() {
		d.stats.results[v.outcome]++
		d.stats.workTime.observe(run.Began(), finished)
		if retrying := d.queue.Finish(run, &v.Verdict, finished); retrying {
			d.stats.retries++
		} else if v.Drop {
			d.stats.drops++
		}
	}
	for stop.Err() == nil {
		if d.queue.Ready() {
			d.stats.queueTime.observe(d.queue.Take(run, now), now)
			if d.auditAt == queue.Never {
				d.auditAt = d.now().Add(auditPeriod)
			}
			break
		}
		d.wake()
		d.idle++
		d.ready.Wait()
		d.idle--
		d.waking = false
		now = d.stamp()
	}
	d.unlock()
	return run.Active()
}

func (d *dispatcher[K]) isObsolete(run *queue.Run[K]) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return run.Obsolete()
}

// tick does what the alarm was set for. It returns the keys whose runs have just
// become long ones.
func (d *dispatcher[K]) tick() (long []K) {
	now := d.now()
	d.mu.Lock()
	defer d.unlock()
	d.alarmAt = queue.Never
	d.queue.Advance(now)
	if d.auditAt <= now {
		var more bool
		d.auditAt = queue.Never
		if long, more = d.queue.Audit(longRun, now); more {
			d.auditAt = now.Add(auditPeriod)
		}
	}
	return long
}
