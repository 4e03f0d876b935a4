// Package clock is the time that nodekit runs on: the Clock of k8s.io/utils,
// and ways to wait on it that a test can trust.
//
// A timer takes a duration, so code that waits for an instant must read the
// clock and then arm the timer. If a test steps a fake clock between the two,
// the timer fires late or never. [Alarm], [SleepUntil] and [WithTimeout] wait
// for the instant itself.
//
// # Guarantees
//
//   - A step that lands while a wait is being armed counts towards that wait.
//   - An instant that has passed needs no further step.
//   - A wait that is stopped or cancelled leaves no timer and no goroutine.
//   - All of this holds on [Real], inside testing/synctest, on clocktest.Fake
//     and on the FakeClock of k8s.io/utils.
package clock
