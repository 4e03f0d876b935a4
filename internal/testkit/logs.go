package testkit

import (
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

// Logs collects what is logged at V(0), in klog's text format. The zero Logs is ready.
type Logs struct {
	mu      sync.Mutex
	entries []string
}

// Logger returns a logger that writes to l.
func (l *Logs) Logger() klog.Logger {
	return textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(l)))
}

// Context returns ctx with that logger.
func (l *Logs) Context(ctx context.Context) context.Context { return klog.NewContext(ctx, l.Logger()) }

// Write takes one entry.
func (l *Logs) Write(entry []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, strings.TrimSuffix(string(entry), "\n"))
	return len(entry), nil
}

// Containing returns the entries so far that have text in them. "" gives them all.
func (l *Logs) Containing(text string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.entries), func(entry string) bool { return !strings.Contains(entry, text) })
}

// String returns all entries so far, one a line.
func (l *Logs) String() string { return strings.Join(l.Containing(""), "\n") }
