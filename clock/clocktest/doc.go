// Package clocktest provides [Fake], a clock that moves only when a test steps it.
//
// # Guarantees
//
//   - Timers and tickers behave as those of package time: a timer of zero fires
//     at once, and nothing stale is received after Stop or Reset.
//   - Step fires timers in order of deadline, and in order of arming where
//     deadlines are equal. While an AfterFunc callback runs, Now is its deadline.
//   - A goroutine that a step wakes, through a timer's channel or a wait of
//     package clock, reads the time at the end of that step, unless an AfterFunc
//     callback of the caller's own is part of it.
//   - An AfterFunc callback has returned when the Step that fired it returns. It
//     may use the clock, but must not wait for the goroutine that called Step.
//   - Sleep waits for another goroutine's Step and never moves time.
//   - Every method is safe for concurrent use.
package clocktest
