// Package panics turns a panic or a runtime.Goexit in the user's code into an error.
package panics

import (
	"fmt"
	"runtime/debug"
)

// An Error is a panic. It does not wrap the panic's value, so that a panic is never
// taken for a permanent error or a cancellation.
type Error struct{ Message, Stack string }

func (e Error) Error() string { return e.Message }

// New takes what recover returned, in the deferred call of a function that did not
// return. Nil then means runtime.Goexit.
func New(recovered any) Error {
	if recovered == nil {
		recovered = "runtime.Goexit was called"
	}
	return Error{fmt.Sprint("panic: ", recovered), string(debug.Stack())}
}

// Go calls f in a new goroutine. The channel delivers what f returned, or an Error
// if it did not return.
func Go(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				err = New(recover())
			}
			result <- err
		}()
		err = f()
		returned = true
	}()
	return result
}
