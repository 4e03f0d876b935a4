package condition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ErrUnknown is what a Probe returns, wrapped or not, when it could not tell.
var ErrUnknown = errors.New("the check could not tell")

// A Check is a probe that a Manager runs, and the condition that it decides.
//
// While the probe passes, the condition has the reason CheckPassed. It is Unknown if
// the probe returns [ErrUnknown] (reason CheckInconclusive), runs past its Timeout
// (CheckTimedOut), has still not returned in a later round (CheckStuck), or panics
// (CheckPanicked).
type Check struct {
	// Type is as in a [Condition].
	Type corev1.NodeConditionType
	// Probe returns nil if all is well. An error's text becomes the message, so keep
	// it the same while the problem is: each new text is a write. Probe should return
	// when its context ends.
	Probe func(context.Context) error
	// Reason is the reason while the probe fails. Default: CheckFailed.
	Reason string
	// Healthy is the status while the probe passes, and the opposite is the status
	// while it fails. Default: False, as for DiskFailing. Use True for a type like
	// CNIReady.
	Healthy corev1.ConditionStatus
	// Every is the time from the start of one call to the start of the next. The first
	// two periods are up to half shorter, so that nodes which start together do not
	// probe together. Default: 30 seconds.
	Every time.Duration
	// Timeout bounds one call. Default: 10 seconds, or Every if that is less.
	Timeout time.Duration
	// FailAfter is how many failures, with no pass between them, change the status.
	// It also takes that many results without a pass to make it Unknown. Default: 1.
	FailAfter int
	// HealAfter is how many passes in a row change the status. One is enough for a
	// type that the Node lacks. Default: 1.
	HealAfter int
}

func (c Check) withDefaults() (Check, error) {
	c.Reason = cmp.Or(c.Reason, "CheckFailed")
	c.Healthy = cmp.Or(c.Healthy, corev1.ConditionFalse)
	c.Every = cmp.Or(c.Every, 30*time.Second)
	c.Timeout = cmp.Or(c.Timeout, min(10*time.Second, c.Every))
	// A zero FailAfter or HealAfter works as 1, since every result counts itself.

	var fault string
	switch {
	case c.Probe == nil:
		fault = "Probe is nil"
	case c.Healthy != corev1.ConditionTrue && c.Healthy != corev1.ConditionFalse:
		fault = fmt.Sprintf("Healthy is %.80q: it must be True or False", c.Healthy)
	case c.Every < 0:
		fault = fmt.Sprintf("Every is %v: it must not be negative", c.Every)
	case c.Timeout < 0:
		fault = fmt.Sprintf("Timeout is %v: it must not be negative", c.Timeout)
	case c.FailAfter < 0:
		fault = fmt.Sprintf("FailAfter is %d: it must not be negative", c.FailAfter)
	case c.HealAfter < 0:
		fault = fmt.Sprintf("HealAfter is %d: it must not be negative", c.HealAfter)
	default:
		return c, nil
	}
	return c, fmt.Errorf("condition: check of %.80q: %s", c.Type, fault)
}

// failing returns the status while the probe fails.
func (c *Check) failing() corev1.ConditionStatus {
	if c.Healthy == corev1.ConditionTrue {
		return corev1.ConditionFalse
	}
	return corev1.ConditionTrue
}
