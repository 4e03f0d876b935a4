// Package errlog logs errors in the way that every part does: not too often, and
// with nothing in them that a terminal would act on.
package errlog

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-logr/logr"
)

// Interval is the least time between two errors that one Limiter logs.
const Interval = time.Minute

// A Limiter logs one kind of failure: the first at once, and after that at most one
// in each Interval, with the number that it left out. The zero Limiter is ready,
// and safe for concurrent use.
type Limiter struct {
	mu       sync.Mutex // guards the fields below; never held while logging
	loggedAt time.Time
	started  bool // loggedAt is set
	skipped  int
	failing  bool // an error was logged, and no recovery since
}

// Error logs a failure, unless one was logged less than Interval before now.
// It reports whether it did.
func (l *Limiter) Error(log logr.Logger, now time.Time, err error, message string, keysAndValues ...any) bool {
	l.mu.Lock()
	if l.started && now.Sub(l.loggedAt).Abs() < Interval {
		l.skipped++
		l.mu.Unlock()
		return false
	}
	skipped := l.skipped
	l.loggedAt, l.started, l.skipped, l.failing = now, true, 0, true
	l.mu.Unlock()

	if skipped > 0 {
		log = log.WithValues("skipped", skipped)
	}
	log.WithCallDepth(1).Error(Printable(err), message, keysAndValues...)
	return true
}

// Recovered logs message if the last thing that l logged was a failure.
func (l *Limiter) Recovered(log logr.Logger, message string, keysAndValues ...any) {
	l.mu.Lock()
	wasFailing := l.failing
	l.failing = false
	l.mu.Unlock()
	if wasFailing {
		log.WithCallDepth(1).Info(message, keysAndValues...)
	}
}

// Text formats a value as one line, with control characters and invalid UTF-8
// escaped. klog would pass them through in any text that has a line break.
func Text[T any](value T) string {
	text := fmt.Sprint(value)
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// Printable is Text for an error. It returns err itself if that needs no escapes,
// for loggers that look inside.
func Printable(err error) error {
	if text := Text(err); text != fmt.Sprint(err) {
		return errors.New(text)
	}
	return err
}
