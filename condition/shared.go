package condition

import (
	"sync"

	"github.com/nodekit/nodekit/clock"
)

type phase int

const (
	accepting phase = iota // before Run and during it
	stopping               // in the final flush
	stopped
)

// shared is the state as a Manager's callers and goroutines share it. Its mutex is the
// only one in the package. It is never held during a request, a probe or a callback.
type shared struct {
	clock                     clock.Clock
	wakeWriter, wakeAnnouncer wakeup

	mu       sync.Mutex // guards the fields below, and Manager.checks
	progress sync.Cond  // tells a waiting Flush to look again
	phase    phase
	state    state
}

func newShared(opts Options) *shared {
	s := &shared{clock: opts.Clock, wakeWriter: newWakeup(), wakeAnnouncer: newWakeup(), state: newState(opts)}
	s.progress.L = &s.mu
	return s
}

// lock also applies the TTLs, so that no answer depends on how soon a timer fires.
func (s *shared) lock() {
	s.mu.Lock()
	if s.state.wanted.nextExpiry.Before(never) && s.phase == accepting {
		s.state.wanted.expire(s.clock.Now())
	}
}

// unlock also tells Run's goroutines of the work that callers have made for them.
func (s *shared) unlock() {
	w := &s.state.wanted
	if w.moreToDo {
		s.wakeWriter.send()
	}
	if w.transitions.enabled && (w.moreToDo || len(w.transitions.ready) > 0) {
		s.wakeAnnouncer.send()
	}
	w.moreToDo = false
	s.mu.Unlock()
}

// update makes a change that the writer and a waiting Flush must look at.
func (s *shared) update(change func(*state)) {
	s.lock()
	defer s.unlock()
	change(&s.state)
	s.wakeWriter.send()
	s.progress.Broadcast()
}
