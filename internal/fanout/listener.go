package fanout

import (
	"k8s.io/client-go/tools/cache"
)

// queueSize is how many events a handler may fall behind before it holds up the rest.
const queueSize = 1024

// A call delivers one event to a listener's handler.
type call func(*Listener)

// A Listener is one handler and its queue. It is the handler's registration.
type Listener struct {
	name    string
	handler cache.ResourceEventHandler

	replay  []call // the state when it was added; this goes before the queue
	queue   chan call
	synced  chan struct{} // closed when the initial list has been delivered
	removed chan struct{}
	done    chan struct{} // closed after the last call
}

// run makes the calls until the queue is closed and empty, or l is removed.
func (l *Listener) run() {
	defer close(l.done)
	for _, deliver := range l.replay {
		if isClosed(l.removed) {
			return
		}
		deliver(l)
	}
	l.replay = nil
	for {
		select {
		case deliver, open := <-l.queue:
			if !open || isClosed(l.removed) {
				return
			}
			deliver(l)
		case <-l.removed:
			return
		}
	}
}

// HasSynced reports whether the handler has had the initial list.
func (l *Listener) HasSynced() bool { return isClosed(l.synced) }

// HasSyncedChecker is HasSynced for those who wait.
func (l *Listener) HasSyncedChecker() cache.DoneChecker { return l }

// Name names the objects.
func (l *Listener) Name() string { return l.name }

// Done is closed when HasSynced turns true.
func (l *Listener) Done() <-chan struct{} { return l.synced }

// ShutdownChan is closed after the handler's last call.
func (l *Listener) ShutdownChan() <-chan struct{} { return l.done }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
