// Package health is the life cycle behind the Run, HasSynced and Err methods of
// every part. Package nodekit says what they mean to users.
package health

import (
	"errors"
	"sync/atomic"
)

// The reasons that a part is not well, apart from its own problems.
var (
	ErrNotStarted = errors.New("not started: Run has not been called")
	ErrNotSynced  = errors.New("not synced: the first read is not done yet")
	ErrStopped    = errors.New("stopped")
)

var (
	errSecondRun = errors.New("already started: Run was called twice")
	errReplaced  = errors.New("Options.Registerer: a newer part of the same name has taken over the metrics")
)

const (
	idle int32 = iota
	running
	stopped
	replaced
)

// A State says how far a part has come. The zero State is that of a part that has
// not started. It is safe for concurrent use, and takes no lock.
type State struct {
	phase  atomic.Int32
	synced atomic.Bool
}

// Start is the first step of Run. If it returns an error, so must Run.
func (s *State) Start() error {
	switch {
	case s.phase.CompareAndSwap(idle, running):
		return nil
	case s.phase.Load() == replaced:
		return errReplaced
	default:
		return errSecondRun
	}
}

// Stop is the last step of a Run that has started.
func (s *State) Stop() { s.phase.CompareAndSwap(running, stopped) }

// Running reports whether the part is between Start and Stop.
func (s *State) Running() bool { return s.phase.Load() == running }

// Yield gives the part's name to a newer one, and reports false if it cannot
// because the part runs. A part that yields before it has started cannot start,
// since it would run with no metrics.
func (s *State) Yield() bool {
	return s.phase.CompareAndSwap(idle, replaced) || !s.Running()
}

// MarkSynced records that the first full read of every source is done.
func (s *State) MarkSynced() { s.synced.Store(true) }

// HasSynced reports whether MarkSynced has been called.
func (s *State) HasSynced() bool { return s.synced.Load() }

// Err returns why the part is not well, or nil. problem is what the part itself
// knows to be wrong, if anything. It counts only while the part runs.
func (s *State) Err(problem error) error {
	switch phase := s.phase.Load(); {
	case phase == idle:
		return ErrNotStarted
	case phase == replaced:
		return errReplaced
	case phase == stopped:
		return ErrStopped
	case problem == nil && !s.HasSynced():
		return ErrNotSynced
	default:
		return problem
	}
}
