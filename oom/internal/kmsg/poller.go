package kmsg

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"
)

var errNoStamps = errors.New("syslog(2) gives no time stamps: set the kernel parameter printk.time=1")

// A System is what a Poller asks of the kernel.
type System struct {
	// ReadAll returns the whole log, as syslog(2) gives it, and clears nothing.
	ReadAll func() ([]byte, error)
	// Kills returns how many processes the OOM killer has ended since boot, or false
	// if the kernel does not say.
	Kills  func() (uint64, bool)
	Uptime func() time.Duration
}

// rereadFor is how long a Poller goes on reading after the count of kills has risen.
// The kernel counts a kill before it writes the victim's line, and the group's.
const rereadFor = time.Second

// A Poller reads the log whenever the kernel's count of kills has changed. Close may
// be called at any time, and the other methods from one goroutine.
type Poller struct {
	stampClock
	system    System
	ticks     <-chan time.Time
	closed    chan struct{}
	closeOnce sync.Once
	onIdle    func()

	unread   []byte // in the format of /dev/kmsg
	sequence int64
	failed   bool // the last poll returned an error

	polledAt    time.Duration // the uptime when the last poll began
	counted     uint64        // the kernel's count then
	unseen      int64         // counted kills whose lines have not been read
	rereadUntil time.Duration // zero when the log has been read to the end of its last kill

	tail      []byte // the last lines that were read, which mark our place
	lastStamp time.Duration
}

// NewPoller reads the backlog, so that a missing privilege shows at once.
func NewPoller(system System, every time.Duration) (*Poller, error) {
	p := &Poller{system: system, closed: make(chan struct{}), onIdle: func() {}}
	p.uptime, p.openedAt = system.Uptime, system.Uptime()
	p.counted, _ = system.Kills()
	p.polledAt, p.rereadUntil = p.openedAt, p.openedAt+rereadFor
	if _, _, err := p.readLog(); err != nil {
		return nil, err
	}
	p.ticks, p.live = time.Tick(every), true
	return p, nil
}

// OnIdle has Read call f whenever it has returned all there is, before it waits.
func (p *Poller) OnIdle(f func()) { p.onIdle = f }

// Read waits for records.
func (p *Poller) Read(buffer []byte) (int, error) {
	select {
	case <-p.closed:
		return 0, fs.ErrClosed
	default:
	}
	for len(p.unread) == 0 {
		p.unread = nil // an empty slice would keep the whole backlog in memory
		if !p.failed {
			p.onIdle()
		}
		select {
		case <-p.closed:
			return 0, fs.ErrClosed
		case <-p.ticks:
		}
		if err := p.poll(); err != nil {
			return 0, err
		}
	}
	n := copy(buffer, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// Close ends a Read that waits.
func (p *Poller) Close() error {
	p.closeOnce.Do(func() { close(p.closed) })
	return nil
}

func (p *Poller) poll() error {
	now := p.uptime()
	count, hasCount := p.system.Kills()
	if hasCount && count > p.counted {
		p.unseen += int64(count - p.counted)
		p.counted, p.rereadUntil = count, now+rereadFor
	}
	if hasCount && p.rereadUntil == 0 && !p.failed {
		p.polledAt = now
		return nil
	}
	victims, wrapped, err := p.readLog()
	if p.failed = err != nil; p.failed {
		return err
	}
	p.polledAt = now
	p.unseen -= victims
	// The log wraps around unread on a node with no kills, and that loses nothing.
	if wrapped && !hasCount {
		err = ErrOverrun
	} else if wrapped && p.unseen > 0 {
		err, p.unseen = ErrKillMissed, 0
	}
	if now >= p.rereadUntil {
		p.rereadUntil, p.unseen = 0, min(p.unseen, 0)
	}
	return err
}

// readLog adds the new records to unread. It returns how many of them name a victim,
// and whether our place in the log has been overwritten.
func (p *Poller) readLog() (victims int64, wrapped bool, err error) {
	log, err := p.system.ReadAll()
	if err != nil {
		return 0, false, fmt.Errorf("reading the kernel's log through syslog(2): %w", err)
	}
	_, rest, found := bytes.Cut(log, p.tail)
	if wrapped = !found; wrapped {
		rest = log
	}
	var last, lastVictim time.Duration
	hasStamps := len(rest) == 0
	for len(rest) > 0 {
		var r record
		var ok bool
		r, rest, ok = cutSyslogRecord(rest)
		if hasStamps = hasStamps || ok; !ok || wrapped && r.stamp <= p.lastStamp {
			continue
		}
		if r.countsAsKill() {
			victims, lastVictim = victims+1, r.stamp
		}
		p.sequence++
		p.unread, last = appendRecord(p.unread, r, p.sequence), max(last, r.stamp)
	}
	if !hasStamps {
		return 0, false, errNoStamps
	}
	p.tail, p.lastStamp = bytes.Clone(log[max(len(log)-tailSize, 0):]), max(p.lastStamp, last)
	// Other lines may be old, since we read only after a kill.
	if victims > 0 && p.live {
		p.sawNew(lastVictim, p.polledAt)
	} else {
		p.saw(last)
	}
	return victims, wrapped, nil
}

// tailSize takes in several lines, since two in a row can be the same.
const tailSize = 1024

func namesVictim(text []byte) bool {
	text, _ = cutCause(text)
	return hasPrefix(text, victimPrefix)
}

// cutSyslogRecord reads the first record of a log. syslog(2) does not escape a line
// break in a process's name, but starts a new line with the same prefix.
func cutSyslogRecord(log []byte) (r record, rest []byte, ok bool) {
	line, rest, _ := bytes.Cut(log, []byte("\n"))
	if r, ok = parseSyslogLine(line); !ok {
		return r, rest, false
	}
	prefix := line[:len(line)-len(r.text)]
	for bytes.HasPrefix(rest, prefix) && (hasPrefix(r.text, summaryPrefix) || namesVictim(r.text) && !bytes.Contains(r.text, []byte("kB, anon-rss:"))) {
		line, rest, _ = bytes.Cut(rest[len(prefix):], []byte("\n"))
		r.text = bytes.Join([][]byte{r.text, line}, []byte("\n"))
	}
	return r, rest, true
}

// parseSyslogLine reads "<PRIORITY>[SECONDS.MICROSECONDS] TEXT". Some kernels add the
// writer's "[THREAD]" after the stamp.
func parseSyslogLine(line []byte) (record, bool) {
	priority, line, ok1 := cutNumber(bytes.TrimPrefix(line, []byte("<")))
	line, ok2 := bytes.CutPrefix(line, []byte(">["))
	seconds, line, ok3 := cutNumber(bytes.TrimLeft(line, " "))
	microseconds, line, ok4 := cutNumber(bytes.TrimPrefix(line, []byte(".")))
	_, text, ok5 := bytes.Cut(line, []byte("] "))
	stamp := time.Duration(seconds)*time.Second + time.Duration(microseconds)*time.Microsecond
	return record{priority, stamp, text}, ok1 && ok2 && ok3 && ok4 && ok5
}

// countsAsKill reports whether r is the kernel's own line about a victim, which both
// readers set against the kernel's count of kills.
func (r record) countsAsKill() bool { return r.priority < firstUserPriority && namesVictim(r.text) }
