package workqueuectl

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
)

// oneLine formats a value for the log. klog quotes a string only if it has no
// line break; otherwise it would pass a terminal's escape codes through.
func oneLine[T any](value T) string {
	return strings.ReplaceAll(fmt.Sprint(value), "\n", `\n`)
}

// oneLineError is oneLine for an error. It keeps err itself where it can, for
// loggers that look inside.
func oneLineError(err error) error {
	if strings.Contains(fmt.Sprint(err), "\n") {
		return errors.New(oneLine(err))
	}
	return err
}

// A panicError is a panic in the user's code. It does not wrap the panic's value:
// a panic is never permanent.
type panicError struct{ message, stack string }

// newPanicError takes what recover returned, in the deferred call that got it.
func newPanicError(value any) panicError {
	if value == nil {
		value = "runtime.Goexit was called"
	}
	return panicError{fmt.Sprint("panic: ", value), string(debug.Stack())}
}

func (e panicError) Error() string { return e.message }
